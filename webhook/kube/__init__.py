"""The only importer of `kubernetes`: requests, list and watch, and the upkeep of certificates."""
