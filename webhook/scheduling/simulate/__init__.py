"""Plays what Kubernetes would do over time, with one scheduling queue, one model of the controllers, and scenarios."""
