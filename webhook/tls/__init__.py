"""Certificates: issuing them, the next step of their rotation, and serving the pair that is on disk."""
