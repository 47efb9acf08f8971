"""What dense tables need beyond one Gaussian cloud of rows, chosen on held-out cells."""
