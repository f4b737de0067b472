// Entry points that allocate, copy, fill and describe memory.
#include <algorithm>

#include "api.h"
#include "memory.h"

namespace {
bool is_device(u64 address) { return address >= DEVICE_START && address < DEVICE_END; }

// The source or destination of a copy.
struct Endpoint {
  CUmemorytype type;
  u64 address, pitch = 0;

  char *bytes(u64 width, u64 height) const {
    require(address && type != CU_MEMORYTYPE_ARRAY && (height == 1 || pitch >= width));
    if (type == CU_MEMORYTYPE_DEVICE || is_device(address))
      return get_host_bytes(address, (height - 1) * pitch + width);
    return (char *)address;
  }
};

Endpoint host(const void *address) { return {CU_MEMORYTYPE_HOST, u64(address)}; }
Endpoint device(u64 address) { return {CU_MEMORYTYPE_DEVICE, address}; }
Endpoint unified(u64 address) { return {CU_MEMORYTYPE_UNIFIED, address}; }

CUresult copy(Endpoint to, Endpoint from, u64 width, CUstream stream = nullptr, u64 height = 1) {
  return run_in_context([&](auto &context) {
    check_stream(stream, context);
    if (!width || !height) return;
    char *out = to.bytes(width, height), *in = from.bytes(width, height);
    for (u64 row = 0; row < height; row++) memmove(out + row * to.pitch, in + row * from.pitch, width);
  });
}

template <class T>
CUresult fill(u64 address, T value, u64 count, CUstream stream = nullptr, u64 pitch = 0, u64 height = 1) {
  return run_in_context([&](auto &context) {
    check_stream(stream, context);
    if (!count || !height) return;
    require(address % sizeof(T) == 0 && pitch % sizeof(T) == 0);
    char *out = Endpoint{CU_MEMORYTYPE_DEVICE, address, pitch}.bytes(count * sizeof(T), height);
    for (u64 row = 0; row < height; row++) {
      if constexpr (sizeof(T) == 1) memset(out + row * pitch, value, count);
      else std::fill_n((T *)(out + row * pitch), count, value);
    }
  });
}

const Region &get_region(u64 address) {
  const Region *region = find_region(address);
  require(region);
  return *region;
}
}  // namespace

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  return run_in_context([&](auto &context) {
    *total = get_total_memory();
    *free = *total - get_used_memory(context.device);
  });
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  return run_in_context([&](auto &context) {
    require(size);
    *address = allocate(Region::ALLOCATED, context.device, size).start;
  });
}

CUresult cuMemAllocPitch(CUdeviceptr *address, size_t *pitch, size_t width, size_t height, unsigned) {
  *pitch = round_up(width, 512);
  return cuMemAlloc(address, *pitch * height);
}

CUresult cuMemFree(CUdeviceptr address) {
  return run_in_context([&](auto &) { release(address, Region::ALLOCATED); });
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned) {
  return run_in_context(
      [&](auto &context) { *address = allocate(Region::PINNED, context.device, size + !size).host; });
}

CUresult cuMemAllocHost(void **address, size_t size) { return cuMemHostAlloc(address, size, 0); }

CUresult cuMemFreeHost(void *address) {
  return run_in_context([&](auto &) { release(u64(address), Region::PINNED); });
}

CUresult cuMemHostRegister(void *address, size_t size, unsigned) {
  return run_in_context([&](auto &context) { register_host(context.device, address, size); });
}

CUresult cuMemHostUnregister(void *address) {
  return run_in_context([&](auto &) { release(u64(address), Region::REGISTERED); });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned) {
  return run_in_context([&](auto &) {
    require(get_region(u64(host)).on_host());
    *address = u64(host);
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr *start, size_t *size, CUdeviceptr address) {
  return run_in_context([&](auto &) {
    require(find_region(address), CUDA_ERROR_NOT_FOUND);
    if (start) *start = get_region(address).start;
    if (size) *size = get_region(address).size;
  });
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute which, CUdeviceptr address) {
  return run_locked([&] {
    const Region &region = get_region(address);
    auto store = [&]<class T>(T result) { *(T *)value = result; };
    switch (which) {
      case CU_POINTER_ATTRIBUTE_CONTEXT: return store(get_primary_context(region.device));
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return store(region.on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
      case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return store(address);
      case CU_POINTER_ATTRIBUTE_HOST_POINTER: require(region.on_host()); return store(address);
      case CU_POINTER_ATTRIBUTE_IS_MANAGED: return store(0);
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return store(region.device);
      case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return store(region.start);
      case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return store(region.size);
      default: throw Failure{CUDA_ERROR_NOT_SUPPORTED};
    }
  });
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return copy(unified(to), unified(from), size);
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) {
  return copy(device(to), host(from), size);
}
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) { return copy(host(to), device(from), size); }
CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return copy(device(to), device(from), size);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(unified(to), unified(from), size, stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  return copy(device(to), host(from), size, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(host(to), device(from), size, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(device(to), device(from), size, stream);
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t size) {
  return copy(device(to), device(from), size);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t size,
                           CUstream stream) {
  return copy(device(to), device(from), size, stream);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *request, CUstream stream) {
  auto endpoint = [](CUmemorytype type, const void *host, u64 device, u64 x, u64 y, u64 pitch) {
    return Endpoint{type, (type == CU_MEMORYTYPE_HOST ? u64(host) : device) + y * pitch + x, pitch};
  };
  Endpoint to = endpoint(request->dstMemoryType, request->dstHost, request->dstDevice,
                         request->dstXInBytes, request->dstY, request->dstPitch);
  Endpoint from = endpoint(request->srcMemoryType, request->srcHost, request->srcDevice,
                           request->srcXInBytes, request->srcY, request->srcPitch);
  return copy(to, from, request->WidthInBytes, stream, request->Height);
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D *request) { return cuMemcpy2DAsync(request, nullptr); }
CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D *request) { return cuMemcpy2DAsync(request, nullptr); }

#define FILLS(FLAT, FLAT_ASYNC, ROWS, ROWS_ASYNC, T)                                                         \
  CUresult FLAT(CUdeviceptr to, T value, size_t count) { return fill(to, value, count); }                    \
  CUresult FLAT_ASYNC(CUdeviceptr to, T value, size_t count, CUstream stream) {                              \
    return fill(to, value, count, stream);                                                                   \
  }                                                                                                          \
  CUresult ROWS(CUdeviceptr to, size_t pitch, T value, size_t count, size_t height) {                        \
    return fill(to, value, count, nullptr, pitch, height);                                                   \
  }                                                                                                          \
  CUresult ROWS_ASYNC(CUdeviceptr to, size_t pitch, T value, size_t count, size_t height, CUstream stream) { \
    return fill(to, value, count, stream, pitch, height);                                                    \
  }
FILLS(cuMemsetD8, cuMemsetD8Async, cuMemsetD2D8, cuMemsetD2D8Async, u8)
FILLS(cuMemsetD16, cuMemsetD16Async, cuMemsetD2D16, cuMemsetD2D16Async, u16)
FILLS(cuMemsetD32, cuMemsetD32Async, cuMemsetD2D32, cuMemsetD2D32Async, u32)
