"""Analyses of memory accesses in CUDA kernels."""
