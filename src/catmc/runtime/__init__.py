"""Compilation, SIMD lanes, the thread pool, memory limits, progress and stored arrays."""
