"""Timings against other systems. Each module is a command: `python -m benchmarks.cpu`."""
