"""One adapter per peer. They run in their own environments and never import catmc."""
