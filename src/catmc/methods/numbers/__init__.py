"""Numeric columns: regressions on exact values, joined with the probabilities of their levels."""
