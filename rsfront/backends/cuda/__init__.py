"""The CUDA back end: emits CUDA C++, and compiles it with NVRTC."""
