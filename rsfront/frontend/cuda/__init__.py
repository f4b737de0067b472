"""Parses CUDA C++ files into kernel signatures and device code."""
