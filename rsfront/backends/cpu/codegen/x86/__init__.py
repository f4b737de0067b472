"""Instruction selection for x86 vector extensions."""
