"""The webhook: gunicorn, Flask routes, AdmissionReview in and out, metrics."""
