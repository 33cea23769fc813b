"""`berth monitor`: watches a cluster, and tells of trouble through gauges and Events.

One process holds the watched objects and answers scrapes. Each pass of a question runs in a fork of it, where the
cluster stands still while the watches go on.
"""
