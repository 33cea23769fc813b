"""The verdict on one workload, and the proofs behind it."""
