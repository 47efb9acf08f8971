"""Each row's best unobserved columns."""
