// Entry points for start-up, devices, contexts and errors.
#include <dlfcn.h>
#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

#include "api.h"
#include "memory.h"

namespace {
constexpr int MAX_DEVICES = 16, MAX_DEPTH = 64;

std::mutex lock;
bool initialized, forked;
int devices;
CUctx_st primaries[MAX_DEVICES];
thread_local CUcontext stack[MAX_DEPTH];
thread_local int depth;

int get_setting(const char *name, int fallback) {
  const char *text = getenv(name);
  return text ? atoi(text) : fallback;
}

struct ErrorText {
  CUresult code;
  const char *name, *text;
};
#define ERROR(name, text) {CUDA_ERROR_##name, "CUDA_ERROR_" #name, text}
const ErrorText ERRORS[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "initialization error"),
    ERROR(NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR(INVALID_DEVICE, "invalid device ordinal"),
    ERROR(INVALID_IMAGE, "device kernel image is invalid"),
    ERROR(INVALID_CONTEXT, "invalid device context"),
    ERROR(NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device"),
    ERROR(UNSUPPORTED_LIMIT, "limit is not supported on this architecture"),
    ERROR(INVALID_PTX, "a PTX JIT compilation failed"),
    ERROR(INVALID_HANDLE, "invalid resource handle"),
    ERROR(NOT_FOUND, "named symbol not found"),
    ERROR(ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    ERROR(LAUNCH_OUT_OF_RESOURCES, "too many resources requested for launch"),
    ERROR(LAUNCH_TIMEOUT, "the launch timed out and was terminated"),
    ERROR(ASSERT, "device-side assert triggered"),
    ERROR(HOST_MEMORY_ALREADY_REGISTERED, "part or all of the requested memory range is already mapped"),
    ERROR(HOST_MEMORY_NOT_REGISTERED, "pointer does not correspond to a registered memory region"),
    ERROR(ILLEGAL_INSTRUCTION, "an illegal instruction was encountered"),
    ERROR(MISALIGNED_ADDRESS, "misaligned address"),
    ERROR(INVALID_PC, "invalid program counter"),
    ERROR(LAUNCH_FAILED, "unspecified launch failure"),
    ERROR(NOT_SUPPORTED, "operation not supported"),
};

CUresult describe_error(CUresult code, const char *ErrorText::*field, const char **text) {
  *text = nullptr;
  for (const ErrorText &error : ERRORS)
    if (error.code == code) *text = error.*field;
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// Those of an H100. Features that are left out read as 0, which means absent.
int get_attribute(CUdevice_attribute which) {
#define ATTRIBUTE(name, value) \
  case CU_DEVICE_ATTRIBUTE_##name: return value
  switch (which) {
    ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR, get_architecture() / 10);
    ATTRIBUTE(COMPUTE_CAPABILITY_MINOR, get_architecture() % 10);
    ATTRIBUTE(WARP_SIZE, LANES);
    ATTRIBUTE(MAX_THREADS_PER_BLOCK, MAX_THREADS);
    ATTRIBUTE(MAX_BLOCK_DIM_X, MAX_THREADS);
    ATTRIBUTE(MAX_BLOCK_DIM_Y, MAX_THREADS);
    ATTRIBUTE(MAX_BLOCK_DIM_Z, 64);
    ATTRIBUTE(MAX_GRID_DIM_X, INT32_MAX);
    ATTRIBUTE(MAX_GRID_DIM_Y, 65535);
    ATTRIBUTE(MAX_GRID_DIM_Z, 65535);
    ATTRIBUTE(MAX_PITCH, INT32_MAX);
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK, DEFAULT_SHARED_BYTES);
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, MAX_SHARED_BYTES);
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, MAX_SHARED_BYTES + RESERVED_SHARED_BYTES);
    ATTRIBUTE(RESERVED_SHARED_MEMORY_PER_BLOCK, RESERVED_SHARED_BYTES);
    ATTRIBUTE(TOTAL_CONSTANT_MEMORY, 65536);
    ATTRIBUTE(MAX_REGISTERS_PER_BLOCK, REGISTERS_PER_MULTIPROCESSOR);
    ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR, REGISTERS_PER_MULTIPROCESSOR);
    ATTRIBUTE(MULTIPROCESSOR_COUNT, MULTIPROCESSORS);
    ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR, THREADS_PER_MULTIPROCESSOR);
    ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR, BLOCKS_PER_MULTIPROCESSOR);
    ATTRIBUTE(L2_CACHE_SIZE, 50 << 20);
    ATTRIBUTE(UNIFIED_ADDRESSING, 1);
    ATTRIBUTE(CAN_MAP_HOST_MEMORY, 1);
    ATTRIBUTE(HOST_REGISTER_SUPPORTED, 1);
    default: return 0;
  }
}

CUresult run_on_device(CUdevice device, const std::function<void()> &body) {
  return run_locked([&] {
    get_primary_context(device);
    body();
  });
}
}  // namespace

int get_architecture() { return get_setting("CUDA_EMULATOR_ARCH", 90); }

void report_failure(const Failure &failure) {
  if (!failure.reason.empty()) fprintf(stderr, "CUDA emulator: %s\n", failure.reason.c_str());
}

CUcontext get_primary_context(CUdevice device) {
  require(device >= 0 && device < devices, CUDA_ERROR_INVALID_DEVICE);
  return &primaries[device];
}

CUresult run_locked(const std::function<void()> &body) {
  if (!initialized || forked) return CUDA_ERROR_NOT_INITIALIZED;
  std::lock_guard guard(lock);
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Failure &failure) {
    report_failure(failure);
    return failure.code;
  }
}

CUresult run_in_context(const std::function<void(CUctx_st &)> &body) {
  return run_locked([&] {
    require(depth, CUDA_ERROR_INVALID_CONTEXT);
    CUctx_st &context = *stack[depth - 1];
    require(!context.fault, context.fault);
    body(context);
  });
}

CUresult cuInit(unsigned flags) {
  if (forked) return CUDA_ERROR_NOT_INITIALIZED;
  if (flags) return CUDA_ERROR_INVALID_VALUE;
  std::lock_guard guard(lock);
  if (initialized) return CUDA_SUCCESS;
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  devices = std::min(get_setting("CUDA_EMULATOR_DEVICES", 1), MAX_DEVICES);
  if (devices <= 0 || (visible && (!*visible || *visible == '-'))) return CUDA_ERROR_NO_DEVICE;
  for (int device = 0; device < devices; device++) primaries[device].device = device;
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  initialized = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult code, const char **name) {
  return describe_error(code, &ErrorText::name, name);
}
CUresult cuGetErrorString(CUresult code, const char **text) {
  return describe_error(code, &ErrorText::text, text);
}

// The library exports each call's current version. Of two, the second is new in this version of CUDA.
CUresult cuGetProcAddress(const char *name, void **address, int version, cuuint64_t,
                          CUdriverProcAddressQueryResult *status) {
  static void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  *address = nullptr;
  for (const char *suffix : {"", "_v2", "_v3", "_v4"}) {
    void *symbol = dlsym(library, (std::string(name) + suffix).c_str());
    if (symbol && (!*address || version >= CUDA_VERSION)) *address = symbol;
  }
  if (status) *status = *address ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}

CUresult cuGetExportTable(const void **table, const CUuuid *) {
  *table = nullptr;
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDeviceGetCount(int *count) {
  return run_locked([&] { *count = devices; });
}

CUresult cuDeviceGet(CUdevice *device, int index) {
  return run_on_device(index, [&] { *device = index; });
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  return run_on_device(device, [&] { snprintf(name, size, "CUDA emulator (no GPU)"); });
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
  return run_on_device(device, [&] { *uuid = {{char(device + 1)}}; });
}

CUresult cuDeviceTotalMem(size_t *size, CUdevice device) {
  return run_on_device(device, [&] { *size = get_total_memory(); });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
  return run_on_device(device, [&] { *value = get_attribute(which); });
}

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice device) {
  return run_on_device(device, [&] {
    *major = get_architecture() / 10;
    *minor = get_architecture() % 10;
  });
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice) {
  return run_on_device(device, [&] { *can = 0; });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return run_locked([&] { *context = get_primary_context(device); });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return run_on_device(device, [] {});
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return run_locked([&] {
    require(context && depth < MAX_DEPTH);
    stack[depth++] = context;
  });
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  return run_locked([&] {
    require(depth, CUDA_ERROR_INVALID_CONTEXT);
    depth--;
    if (context) *context = stack[depth];
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return run_locked([&] {
    if (depth) depth--;
    if (context) stack[depth++] = context;
  });
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  return run_locked([&] { *context = depth ? stack[depth - 1] : nullptr; });
}

// PyCUDA calls this when a Context is dropped.
CUresult cuCtxDetach(CUcontext) { return cuCtxSetCurrent(nullptr); }

CUresult cuCtxGetDevice(CUdevice *device) {
  return run_in_context([&](auto &context) { *device = context.device; });
}

static int synchronize_count;

// For tests: how many times the host has waited for every stream.
extern "C" int emulatorGetSynchronizeCount() { return synchronize_count; }

CUresult cuCtxSynchronize() {
  return run_in_context([](auto &) { synchronize_count++; });
}

CUresult cuCtxGetLimit(size_t *value, CUlimit limit) {
  return run_in_context([&](auto &context) {
    require(limit < CU_LIMIT_MAX, CUDA_ERROR_UNSUPPORTED_LIMIT);
    *value = context.limits[limit];
  });
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  return run_in_context([&](auto &context) {
    require(limit < CU_LIMIT_MAX, CUDA_ERROR_UNSUPPORTED_LIMIT);
    require(limit != CU_LIMIT_STACK_SIZE || value <= MAX_STACK_BYTES);
    context.limits[limit] = value;
  });
}
