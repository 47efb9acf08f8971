"""How many answers a study needs, from a pilot or a simulated design."""
