"""Kernels and reductions on Dask arrays. Dask itself is imported only by a call that is given one."""
