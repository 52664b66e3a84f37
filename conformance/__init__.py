"""Test cases, comparison, shrinking, mutation and benchmarks, all derived from a spec."""
