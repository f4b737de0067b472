"""Device-independent validation and description of a launch."""
