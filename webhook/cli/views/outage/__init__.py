"""What `berth outage` prints, in each of its formats."""
