"""What `berth drain` prints, in each of its formats."""
