"""From observed cells to a model; one sub-package per method."""
