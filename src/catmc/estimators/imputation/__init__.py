"""Multiple imputation of a table: names and labels in, chained equations, completed tables out."""
