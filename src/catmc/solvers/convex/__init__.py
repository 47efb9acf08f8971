"""The paper's estimator: the likeliest matrix in a nuclear-norm ball and a box (equation 4)."""
