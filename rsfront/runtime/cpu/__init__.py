"""Runs compiled code on the host's cores."""
