"""The benchmark kernels in other systems.

A function named after a case takes its data and the precision, and returns the function to time.
"""
