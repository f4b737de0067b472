"""Lowers validated syntax trees to IR."""
