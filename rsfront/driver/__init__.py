"""The compilation pipeline, from a source file to a Python module or machine code."""
