"""Compiled primitives and the thread pool."""
