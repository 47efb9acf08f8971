"""The blend for dense tables: one module for each member, weighted on held-out cells."""
