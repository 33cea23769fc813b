"""Holds the plain values that the rest of berth shares: selectors, placement sites, findings and cluster state."""
