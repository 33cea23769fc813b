"""Decisions about volumes and claims. Cloud answers and cluster state arrive as values."""
