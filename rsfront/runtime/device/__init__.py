"""The CUDA driver, device selection, and the protocols that exchange GPU arrays."""
