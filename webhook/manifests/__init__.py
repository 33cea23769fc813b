"""Reads and writes manifests and snapshots as kubectl does, and keeps line numbers."""
