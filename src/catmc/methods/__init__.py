"""From observed cells to a model: one folder for each method, and what they share."""
