"""Differential testing: random valid kernels must give the same results in each rsfront build and clang."""
