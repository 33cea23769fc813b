"""Models what Kubernetes would do with pods: controllers make them, admission vets them, and plugins filter nodes.

docs/architecture.md has the layers. Nothing here does I/O, reads a clock or logs.
"""
