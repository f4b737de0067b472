"""The rsfront command."""
