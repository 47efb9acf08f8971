"""Scales, id vocabularies and observed cells."""
