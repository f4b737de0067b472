"""Target-independent analyses and transformations of the IR."""
