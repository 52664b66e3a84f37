"""Time a spec's workloads beside a copy kernel, and search its knobs."""
