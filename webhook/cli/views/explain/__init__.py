"""What `berth explain` prints, in each of its formats."""
