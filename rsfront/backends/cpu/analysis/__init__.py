"""Analyses that guide CPU vectorization."""
