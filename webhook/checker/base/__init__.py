"""`berth check --base`: reads the old side from Git, renders what the change reaches, and compares the findings."""
