"""What `berth capacity` prints, in each of its formats."""
