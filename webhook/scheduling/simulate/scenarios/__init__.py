"""Each scenario is a short script of events over a Simulation, and does no scheduling of its own."""
