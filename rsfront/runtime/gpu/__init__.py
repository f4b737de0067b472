"""Runs compiled kernels on NVIDIA GPUs."""
