"""Records and memory layouts that the compiler and the runtime share."""
