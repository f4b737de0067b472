"""IR transformations for the CPU."""
