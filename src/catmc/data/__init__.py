"""Scales, id vocabularies, frames, the data that a method fits, and its splits."""
