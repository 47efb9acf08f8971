"""Probabilities for cells, and what is derived from them."""
