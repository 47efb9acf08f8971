"""Variational Bayes for the factor model, with every prior learned from the data."""
