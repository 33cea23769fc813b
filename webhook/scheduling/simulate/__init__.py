"""What Kubernetes would do over time: one scheduling queue, one model of the controllers, and scenarios on top."""
