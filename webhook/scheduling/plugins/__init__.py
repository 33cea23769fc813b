"""Has a file for each of kube-scheduler's filters, with its counts, bounds, wording and fixes. None imports another.

Each names its source under pkg/scheduler/framework/plugins in kubernetes/kubernetes.
"""
