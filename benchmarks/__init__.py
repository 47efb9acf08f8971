"""Speed, memory and accuracy, beside the peers in the same run. See `python -m benchmarks -h`."""
