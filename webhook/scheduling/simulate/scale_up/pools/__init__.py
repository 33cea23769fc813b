"""Models the kinds of node pool. Each says which nodes it could add for a pod, and what is only a guess about them."""
