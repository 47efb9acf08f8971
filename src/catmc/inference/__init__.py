"""Inference from multiple imputations: what was drawn and how, its report, and pooling."""
