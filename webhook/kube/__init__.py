"""Talks to an API server: makes requests, lists and watches objects, and keeps the certificate Secret current."""
