"""Declarative CUDA kernels: one YAML spec gives the kernel, its binding and its tests."""
