"""berth guards placement in Kubernetes. Only `webhook.api` is public; every other module may change."""

__version__ = "0.2.0"
