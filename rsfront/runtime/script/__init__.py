"""The compiled program and the mutable state of a script instance."""
