"""Warnings that need the IR."""
