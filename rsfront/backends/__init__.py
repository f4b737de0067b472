"""The CPU and CUDA back ends, which compile optimized IR to machine code."""
