"""The typed syntax tree and the symbol index of a script. Neither depends on libclang."""
