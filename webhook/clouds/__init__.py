"""Asks a cloud where a disk is. Each cloud has a file for its SDK, and all share the deadline and cache in `lookup`."""
