"""The compilation pipeline for `.cu` files."""
