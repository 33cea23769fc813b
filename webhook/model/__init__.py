"""Plain values that everything else speaks in: selectors, placement sites, findings, cluster state."""
