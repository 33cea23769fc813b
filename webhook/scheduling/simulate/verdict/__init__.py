"""Reaches the verdict on one workload, and proves it."""
