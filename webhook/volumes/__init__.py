"""Decides where volumes and claims go. Cloud answers and the cluster's state arrive as values."""
