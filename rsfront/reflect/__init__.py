"""Reflection: builds a script's interface from its exports, and generates its typed Python module."""
