"""How many nodes a cluster needs. `search.py` proposes plans, and `play.py` tries each on the scheduling queue."""
