"""Emits LLVM IR, with one work item for each SIMD lane."""
