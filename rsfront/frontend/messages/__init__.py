"""Translates clang's diagnostics into coded diagnostics."""
