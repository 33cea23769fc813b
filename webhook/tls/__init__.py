"""Certificates: issuing them, the next step of their rotation, and serving the pair that is on disk."""

from datetime import timedelta

CA_LIFETIME = timedelta(days=3650)
LEAF_LIFETIME = timedelta(days=365)
