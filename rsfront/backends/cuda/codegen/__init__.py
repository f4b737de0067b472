"""Emits CUDA C++."""
