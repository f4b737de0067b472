"""Compiler diagnostics: the record, the catalogue of codes, and a renderer for each output format."""
