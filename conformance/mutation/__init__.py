"""Plant small faults in a kernel, to measure how many of them the cases catch."""
