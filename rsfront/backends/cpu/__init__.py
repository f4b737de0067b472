"""The CPU back end: SPMD vectorization to LLVM IR, and JIT compilation."""
