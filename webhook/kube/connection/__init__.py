"""Decides which API server berth talks to, as which user, and by which route.

The `kubernetes` package loads kubeconfig files and credentials. `kubeconfig`, `login` and `exec_plugin` each subclass
a part of it, to correct where it departs from kubectl. It is large and slow to import, so no other module imports it,
and a pod's service account does without it. Its errors quote whole entries, tokens included, so none is ever shown.
"""
