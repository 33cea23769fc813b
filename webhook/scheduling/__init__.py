"""The scheduler's filters and affinity scores, whole workloads, and the reasons. No I/O, clock or logging."""
