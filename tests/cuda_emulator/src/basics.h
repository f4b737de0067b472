// Types and limits that the whole emulator uses.
#pragma once
#include <cuda.h>

#include <cstdint>
#include <cstring>
#include <string>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;
using f32 = float;
using f64 = double;

constexpr int LANES = 32;
constexpr u32 MAX_THREADS = 1024;
constexpr u32 MAX_PARAMETER_BYTES = 32764;
constexpr u32 DEFAULT_SHARED_BYTES = 48 << 10;
constexpr u32 MAX_SHARED_BYTES = 227 << 10;
constexpr u32 MAX_STACK_BYTES = 512 << 10;
constexpr u8 POISON = 0xcd;  // Fills new memory, so that nothing can rely on zeros.

// Thrown by a rejected call or a faulting kernel. A reason, if given, is printed.
struct Failure {
  CUresult code;
  std::string reason = {};
};

inline void require(bool condition, CUresult code = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw Failure{code};
}

constexpr u64 round_up(u64 value, u64 step) { return (value + step - 1) / step * step; }
