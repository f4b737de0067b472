"""Runs launches and invokables on the executor for their device."""
