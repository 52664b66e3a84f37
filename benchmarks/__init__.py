"""The performance table: the operations beside eager and compiled PyTorch. Run `python -m benchmarks`."""
