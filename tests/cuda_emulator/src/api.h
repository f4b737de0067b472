// Shared by the driver API's entry points. One lock covers them all, and every call is synchronous.
#pragma once
#include <functional>

#include "basics.h"

struct CUctx_st {
  int device = 0;
  CUresult fault = CUDA_SUCCESS;  // Sticky: after a kernel faults, every call in its context fails.
  size_t limits[CU_LIMIT_MAX] = {1024, 1 << 20, 8 << 20};  // Stack, printf buffer and heap.
};

constexpr int MULTIPROCESSORS = 132, THREADS_PER_MULTIPROCESSOR = 2048, BLOCKS_PER_MULTIPROCESSOR = 32;
constexpr int REGISTERS_PER_MULTIPROCESSOR = 65536, RESERVED_SHARED_BYTES = 1024;

// These run a call's body under the lock, and turn a Failure into its code.
CUresult run_locked(const std::function<void()> &body);
CUresult run_in_context(const std::function<void(CUctx_st &)> &body);

int get_architecture();  // 90 for sm_90.
CUcontext get_primary_context(CUdevice device);
void check_stream(CUstream stream, const CUctx_st &context);
void report_failure(const Failure &failure);
