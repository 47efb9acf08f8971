"""The model of the convex estimator: a low-rank matrix of scores, and links to read it by."""

from catmc.model.convex.model import Certificate, ConvexModel

__all__ = ["Certificate", "ConvexModel"]
