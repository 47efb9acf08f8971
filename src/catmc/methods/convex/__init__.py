"""The paper's estimator: a low-rank matrix of scores, its links, and the solver of equation 4."""
