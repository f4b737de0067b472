"""IR transformations for CUDA."""
