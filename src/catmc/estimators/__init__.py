"""The public estimators: ids and labels in, answers out."""
