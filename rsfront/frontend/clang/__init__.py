"""Bindings to libclang, and decoders for its types, locations and diagnostics."""
