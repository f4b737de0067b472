"""Parses source text into syntax trees. Only this package imports libclang."""
