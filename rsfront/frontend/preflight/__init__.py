"""Checks that protect the process from input that would crash or stall clang."""
