"""Runs the kernels of `.cu` files."""
