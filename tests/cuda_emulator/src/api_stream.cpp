// Entry points for streams and events. Work is never pending, so these check their handles,
// and track ordering with vector clocks.
#include <chrono>
#include <map>
#include <optional>
#include <set>

#include "api.h"

// For each stream, how many of its operations are guaranteed to have completed.
using Clock = std::map<CUstream, u64>;

struct CUstream_st {
  int device;
  unsigned flags;
};

struct CUevent_st {
  int device;
  unsigned flags;
  std::optional<std::chrono::steady_clock::time_point> recorded = {};
  Clock clock = {};
};

namespace {
auto &streams = *new std::set<CUstream>;
auto &events = *new std::set<CUevent>;

bool is_default(CUstream stream) {
  return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

auto &clocks = *new std::map<CUstream, Clock>;  // At the start of each stream's next operation.
auto &last_launch = *new Clock;

CUstream normalize(CUstream stream) { return stream == CU_STREAM_LEGACY ? nullptr : stream; }

template <class T> T &check_handle(const std::set<T *> &handles, T *handle) {
  require(handles.count(handle), CUDA_ERROR_INVALID_HANDLE);
  return *handle;
}

template <class T> CUresult create_handle(std::set<T *> &handles, T **handle, unsigned flags) {
  return run_in_context([&](auto &context) { handles.insert(*handle = new T{context.device, flags}); });
}

template <class T> CUresult destroy_handle(std::set<T *> &handles, T *handle) {
  return run_locked([&] {
    require(handles.erase(handle), CUDA_ERROR_INVALID_HANDLE);
    delete handle;
  });
}

// A stream or event that was created knows its context, so waiting for it needs none to be current.
template <class T> CUresult wait_for(const std::set<T *> &handles, T *handle) {
  return run_locked([&] {
    CUresult fault = get_primary_context(check_handle(handles, handle).device)->fault;
    require(!fault, fault);
  });
}

Clock &get_clock(CUstream stream, const CUctx_st &context) {
  require(is_default(stream) || check_handle(streams, stream).device == context.device,
          CUDA_ERROR_INVALID_HANDLE);
  return clocks[normalize(stream)];
}

bool is_after(Clock &clock, CUstream stream) {
  return clock[normalize(stream)] == clocks[normalize(stream)][normalize(stream)];
}
}  // namespace

void check_stream(CUstream stream, const CUctx_st &context) {
  get_clock(stream, context)[normalize(stream)]++;
}
void record_launch(CUstream stream) { last_launch = clocks[normalize(stream)]; }

// For tests: whether events order the last launch, or a stream's next work, after all work on `first`.
extern "C" int emulatorLaunchWasAfter(CUstream first) { return is_after(last_launch, first); }
extern "C" int emulatorStreamIsAfter(CUstream second, CUstream first) {
  return is_after(clocks[normalize(second)], first);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) { return create_handle(streams, stream, flags); }
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int) {
  return create_handle(streams, stream, flags);
}
CUresult cuStreamDestroy(CUstream stream) { return destroy_handle(streams, stream); }
CUresult cuStreamSynchronize(CUstream stream) {
  return is_default(stream) ? cuCtxSynchronize() : wait_for(streams, stream);
}
CUresult cuStreamQuery(CUstream stream) { return cuStreamSynchronize(stream); }

CUresult cuStreamGetFlags(CUstream stream, unsigned *flags) {
  return run_locked([&] { *flags = is_default(stream) ? 0 : check_handle(streams, stream).flags; });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return run_in_context([&](auto &context) {
    Clock &clock = get_clock(stream, context);
    for (auto [other, count] : check_handle(events, event).clock)
      clock[other] = std::max(clock[other], count);
  });
}

CUresult cuEventCreate(CUevent *event, unsigned flags) { return create_handle(events, event, flags); }
CUresult cuEventDestroy(CUevent event) { return destroy_handle(events, event); }
CUresult cuEventSynchronize(CUevent event) { return wait_for(events, event); }
CUresult cuEventQuery(CUevent event) { return wait_for(events, event); }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return run_in_context([&](auto &context) {
    require(check_handle(events, event).device == context.device, CUDA_ERROR_INVALID_HANDLE);
    event->clock = get_clock(stream, context);
    event->recorded = std::chrono::steady_clock::now();
  });
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return run_locked([&] {
    for (CUevent event : {start, end})
      require(check_handle(events, event).recorded && !(event->flags & CU_EVENT_DISABLE_TIMING),
              CUDA_ERROR_INVALID_HANDLE);
    *milliseconds = std::chrono::duration<float, std::milli>(*end->recorded - *start->recorded).count();
  });
}
