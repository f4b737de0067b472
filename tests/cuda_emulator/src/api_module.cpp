// Entry points that load modules, describe kernels and launch them.
#include <elf.h>

#include <algorithm>
#include <cstdio>
#include <memory>

#include "api.h"
#include "machine.h"

void record_launch(CUstream stream);

namespace {
auto &modules = *new std::map<CUmodule, std::unique_ptr<Module>>;
auto &kernels = *new std::map<CUfunction, Function *>;

Module &get_module(CUmodule handle) {
  require(modules.count(handle), CUDA_ERROR_INVALID_HANDLE);
  return *modules[handle];
}

CUresult with_kernel(CUfunction handle, const std::function<void(Function &, CUctx_st &)> &body) {
  return run_in_context([&](auto &context) {
    auto entry = kernels.find(handle);
    require(entry != kernels.end() && entry->second->module->device == context.device,
            CUDA_ERROR_INVALID_HANDLE);
    body(*entry->second, context);
  });
}

CUmodule load_module(const char *image, int device) {
  auto module = std::make_unique<Module>();
  module->device = device;
  require(image);
  bool is_cubin = !strncmp(image, ELFMAG, SELFMAG);
  require(is_cubin || strstr(image, ".version"), CUDA_ERROR_INVALID_IMAGE);
  parse_module(*module, is_cubin ? extract_ptx(image) : image);
  bool same_family = module->target / 10 == get_architecture() / 10;
  require(module->target <= get_architecture() && (same_family || !is_cubin), CUDA_ERROR_NO_BINARY_FOR_GPU);
  if (is_cubin) read_resources(*module, image);
  CUmodule handle = CUmodule(module.get());
  modules[handle] = std::move(module);
  return handle;
}

// Registers are allocated per warp, in units of eight per thread, in each quarter of a multiprocessor.
u32 get_register_limit(const Function &kernel) {
  u32 per_warp = round_up(std::max(kernel.registers, 1u), 8) * LANES;
  return REGISTERS_PER_MULTIPROCESSOR / 4 / per_warp * 4 * LANES;
}

u32 get_thread_limit(const Function &kernel) {
  return std::min({kernel.max_threads, get_register_limit(kernel), MAX_THREADS});
}

int count_resident_blocks(const Function &kernel, int threads, size_t dynamic_shared) {
  require(threads > 0);
  if (u32(threads) > MAX_THREADS || dynamic_shared > kernel.max_dynamic_shared) return 0;
  u64 shared = round_up(kernel.static_shared + dynamic_shared + RESERVED_SHARED_BYTES, 128);
  u64 capacity = std::min<u32>(get_register_limit(kernel), THREADS_PER_MULTIPROCESSOR);
  return std::min<u64>({capacity / round_up(threads, LANES),
                        (MAX_SHARED_BYTES + RESERVED_SHARED_BYTES) / shared,
                        BLOCKS_PER_MULTIPROCESSOR});
}

void copy_parameters(const Function &kernel, void **arguments, void **extra) {
  require(!arguments || !extra);
  if (arguments) {
    for (auto [offset, size] : kernel.parameters) memcpy(parameter_buffer + offset, *arguments++, size);
    return;
  }
  void *buffer = nullptr;
  size_t size = 0;
  for (; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *(size_t *)extra[1];
  }
  if (size != kernel.parameter_size)
    throw Failure{CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
                  kernel.name + " takes " + std::to_string(kernel.parameter_size) +
                      " bytes of parameters, not " + std::to_string(size)};
  if (size) memcpy(parameter_buffer, buffer, size);
}

void check_dimensions(const Launch &launch) {
  auto [kernel, grid, block, dynamic_shared, _] = launch;
  require(grid.x && grid.y && grid.z && grid.x <= INT32_MAX && grid.y <= 65535 && grid.z <= 65535);
  require(block.x <= MAX_THREADS && block.y <= MAX_THREADS && block.z <= 64);
  require(block.count() && block.count() <= std::min(kernel->max_threads, MAX_THREADS));
  require(!kernel->required_block.x || block == kernel->required_block);
  require(dynamic_shared <= kernel->max_dynamic_shared && kernel->static_shared <= DEFAULT_SHARED_BYTES);
  require(block.count() <= get_register_limit(*kernel), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
}
}  // namespace

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options,
                            void **values) {
  for (unsigned i = 0; i < count; i++)
    if (options[i] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES || options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
      values[i] = nullptr;  // Nothing is written to the logs.
  return run_in_context([&](auto &context) { *module = load_module((const char *)image, context.device); });
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  return cuModuleLoadDataEx(module, image, 0, nullptr, nullptr);
}

CUresult cuModuleUnload(CUmodule module) {
  return run_in_context([&](auto &) {
    for (Function &function : get_module(module).functions) kernels.erase(CUfunction(&function));
    modules.erase(module);
  });
}

CUresult cuModuleGetFunction(CUfunction *handle, CUmodule module, const char *name) {
  return run_in_context([&](auto &) {
    for (Function &function : get_module(module).functions) {
      if (!function.is_kernel || function.start < 0 || function.name != name) continue;
      kernels[ *handle = CUfunction(&function)] = &function;
      return;
    }
    throw Failure{CUDA_ERROR_NOT_FOUND};
  });
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name) {
  return run_in_context([&](auto &) {
    auto &variables = get_module(module).variables;
    require(variables.count(name), CUDA_ERROR_NOT_FOUND);
    if (address) *address = variables[name].start;
    if (size) *size = variables[name].size;
  });
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, CUfunction function) {
  return with_kernel(function, [&](Function &kernel, auto &) {
    switch (which) {
      case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = get_thread_limit(kernel); break;
      case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *value = kernel.static_shared; break;
      case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: *value = kernel.max_dynamic_shared; break;
      case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: *value = kernel.stack_size; break;
      case CU_FUNC_ATTRIBUTE_NUM_REGS: *value = kernel.registers; break;
      case CU_FUNC_ATTRIBUTE_PTX_VERSION:
      case CU_FUNC_ATTRIBUTE_BINARY_VERSION: *value = kernel.module->target; break;
      case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES:
        *value = 0;
        for (auto &[name, region] : kernel.module->variables)
          *value += region.kind == Region::CONSTANT ? region.size : 0;
        break;
      default: throw Failure{CUDA_ERROR_NOT_SUPPORTED};
    }
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  return with_kernel(function, [&](Function &kernel, auto &) {
    if (which == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) return;
    require(which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    require(value >= 0 && value + kernel.static_shared <= MAX_SHARED_BYTES);
    kernel.max_dynamic_shared = value;
  });
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size) {
  return with_kernel(function, [&](Function &kernel, auto &) {
    require(index < kernel.parameters.size());
    *offset = kernel.parameters[index].offset;
    if (size) *size = kernel.parameters[index].size;
  });
}

CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache) {
  return with_kernel(function, [](auto &, auto &) {});
}

// PyCUDA calls this before a launch, which passes the block dimensions again.
CUresult cuFuncSetBlockShape(CUfunction function, int, int, int) {
  return with_kernel(function, [](auto &, auto &) {});
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t shared) {
  return with_kernel(function, [&](Function &kernel, auto &) {
    *blocks = count_resident_blocks(kernel, threads, shared);
  });
}

CUresult cuOccupancyMaxPotentialBlockSize(int *grid, int *block, CUfunction function,
                                          CUoccupancyB2DSize shared_for, size_t shared, int limit) {
  return with_kernel(function, [&](Function &kernel, auto &) {
    *grid = *block = 0;
    int best = 0, largest = std::min<u32>(get_thread_limit(kernel), limit ? limit : MAX_THREADS);
    for (int threads = largest; threads > 0; threads = (threads - 1) / LANES * LANES) {
      int blocks = count_resident_blocks(kernel, threads, shared_for ? shared_for(threads) : shared);
      if (blocks * threads <= best) continue;
      best = blocks * threads;
      *grid = blocks * MULTIPROCESSORS;
      *block = threads;
    }
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void **arguments, void **extra) {
  return with_kernel(function, [&](Function &kernel, CUctx_st &context) {
    u32 stack_limit = context.limits[CU_LIMIT_STACK_SIZE];
    Launch launch{&kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared, stack_limit};
    check_stream(stream, context);
    record_launch(stream);
    check_dimensions(launch);
    copy_parameters(kernel, arguments, extra);
    try {
      run_kernel(launch);
    } catch (const Failure &failure) {
      report_failure(failure);
      context.fault = failure.code;  // As on a GPU, a later call reports it.
    }
  });
}
