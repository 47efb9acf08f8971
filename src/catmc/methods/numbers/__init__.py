"""Numeric columns: from the probabilities of their quantile levels to numbers."""
