"""Multiple imputation of a table."""
