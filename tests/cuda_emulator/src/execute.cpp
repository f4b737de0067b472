// Runs a kernel: schedules blocks, warps and lanes, and steps through ops.
#include <algorithm>
#include <cfenv>
#include <cstdio>
#include <cstdlib>

#include "machine.h"

namespace {
constexpr u32 NEVER = ~0u;
constexpr int BACKEDGE_BUDGET = 1 << 14;

auto &free_warps = *new std::vector<Warp *>;

// Lanes deeper in calls go first, since the others wait for them to return.
u64 get_schedule_key(const Thread &thread) { return -(u64(thread.calls.size() + 1) << 32) + thread.pc; }

// Activates the lanes that are first in scheduling order. Returns false if none can run.
bool reconverge(Warp &warp) {
  warp.suspend(warp.active, warp.pc);
  u64 first = ~0ull, second = ~0ull;
  for_each_lane(warp.live & ~warp.waiting, [&](int lane) {
    u64 key = get_schedule_key(warp.threads[lane]);
    if (key < first) {
      second = first;
      first = key;
      warp.active = 0;
    }
    if (key == first) warp.active |= 1u << lane;
    else second = std::min(second, key);
  });
  warp.pc = u32(first);
  warp.reconverge_pc = first >> 32 == second >> 32 ? u32(second) : NEVER;
  return warp.active;
}

// The active lanes may be spinning on other lanes, so those get a short time slice, round-robin.
void schedule_other_lanes(Warp &warp) {
  u32 others = warp.live & ~warp.waiting & ~warp.active;
  if (!others) return;
  warp.favored_lane =
      (warp.favored_lane + 1 + std::countr_zero(std::rotr(others, warp.favored_lane + 1))) % LANES;
  warp.suspend(warp.active, warp.pc);
  warp.pc = warp.threads[warp.favored_lane].pc;
  for_each_lane(others, [&](int lane) { warp.active |= u32(warp.threads[lane].pc == warp.pc) << lane; });
  warp.reconverge_pc = NEVER;
  warp.backedge_budget = 1;
}

// Runs until no lane can, or until the warp is preempted.
void run_warp(Warp &warp) {
  const Op *ops = warp.module->ops.data();
  bool preempted = warp.backedge_budget <= 0;
  warp.backedge_budget = BACKEDGE_BUDGET;
  if (preempted && reconverge(warp)) schedule_other_lanes(warp);
  bool is_yielding = warp.backedge_budget != BACKEDGE_BUDGET;

  while ((warp.active && warp.pc < warp.reconverge_pc) || reconverge(warp)) {
    const Op *op = ops + warp.pc, *stop = ops + warp.reconverge_pc;
    bool converged = warp.active == warp.live;
    for (; op < stop && op->compute; op++) {
      Slot result;
      u64 *out = converged ? warp.slots[op->out[0]].lanes : result.lanes;
      op->compute(out, warp.at(op->in[0]), warp.at(op->in[1]), warp.at(op->in[2]), warp.at(op->in[3]));
      if (!converged) warp.write(op->out[0], out);
    }
    warp.pc = op - ops;
    if (op == stop) continue;
    warp.pc++;
    op->step(warp, *op);
    if (warp.backedge_budget > 0) continue;
    if (!is_yielding) return;
    is_yielding = false;
    warp.backedge_budget = BACKEDGE_BUDGET;
    warp.reconverge_pc = 0;
  }
}

Warp *start_warp(Block &block, u32 index) {
  if (free_warps.empty()) free_warps.push_back(new Warp());
  Warp &warp = *free_warps.back();
  free_warps.pop_back();
  const Function &kernel = *block.kernel;
  warp.block = &block;
  warp.module = kernel.module;
  warp.index = index;
  u32 count = std::min<u32>(LANES, block.block.count() - index * LANES);
  warp.live = warp.active = ~0u >> (LANES - count);
  warp.waiting = warp.at_collective = 0;
  std::fill_n(warp.at_barrier, BARRIERS, 0);
  warp.pc = kernel.start;
  warp.reconverge_pc = NEVER;
  warp.backedge_budget = BACKEDGE_BUDGET;
  if (warp.slots.size() < size_t(warp.module->slots)) warp.slots.resize(warp.module->slots);
  std::fill_n(warp.at(FRAME), LANES, LOCAL_WINDOW);
  warp.threads[0].top = 0;
  warp.push(0, kernel.frame_size, 1);
  for (Thread &thread : warp.threads) {
    thread.top = kernel.frame_size;
    thread.stack_used = 0;
    thread.calls.clear();
    thread.saved_slots.clear();
  }
  return &warp;
}

void run_block(Block &block, bool backwards) {
  block.live_threads = block.block.count();
  memset(block.shared, POISON, block.shared_size);
  std::fill_n(block.barriers, BARRIERS, Barrier{});

  // The next warp reuses the slots of one that has ended, which are still in cache.
  std::vector<Warp *> unfinished, resumed;
  auto run = [&](Warp *warp) {
    run_warp(*warp);
    (warp->live ? unfinished : free_warps).push_back(warp);
  };
  u32 count = round_up(block.live_threads, LANES) / LANES;
  for (u32 i = 0; i < count; i++) run(start_warp(block, backwards ? count - 1 - i : i));

  while (!unfinished.empty()) {
    bool progress = release_barriers(block, unfinished);
    for (Warp *warp : unfinished) progress |= warp->live != warp->waiting;
    if (!progress) {
      Warp &warp = *unfinished[0];
      int lane = std::countr_zero(warp.live);
      warp.pc = warp.threads[lane].pc;
      warp.fault(lane, CUDA_ERROR_LAUNCH_TIMEOUT, "deadlock");
    }
    resumed.clear();
    resumed.swap(unfinished);
    for (Warp *warp : resumed) run(warp);
  }
}

// Kernels get IEEE arithmetic whatever the host thread has set, and leave its flags alone.
struct DefaultFloatEnvironment {
  fenv_t saved;
  DefaultFloatEnvironment() {
    fegetenv(&saved);
    fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { fesetenv(&saved); }
};
}  // namespace

u32 Warp::get_lanes_where(int slot) {
  const u64 *values = at(slot);
  u64 mask = 0;
  for (int lane = 0; lane < LANES; lane++) mask |= LANE_BIT[lane] & -(values[lane] & 1);
  return mask & active;
}

void Warp::write(int slot, const u64 *__restrict values) {
  u64 *__restrict out = slots[slot].lanes;
  u64 mask = active;
  for (int lane = 0; lane < LANES; lane++) {
    u64 updated = values[lane], old = out[lane];
    out[lane] = mask & LANE_BIT[lane] ? updated : old;
  }
}

void Warp::suspend(u32 lanes, u32 resume_pc) {
  for_each_lane(lanes, [&](int lane) { threads[lane].pc = resume_pc; });
  active &= ~lanes;
}

void Warp::wait() {
  waiting |= active;
  suspend(active, pc);
}

u64 Warp::push(int lane, u64 size, u32 alignment) {
  u64 start = round_up(threads[lane].top, alignment);
  if (size > MAX_STACK_BYTES || start > 16 * MAX_STACK_BYTES)
    fault(lane, CUDA_ERROR_ILLEGAL_ADDRESS, "stack overflow");
  u32 top = threads[lane].top = start + size;
  if (top > local_stride || !local_stride) {
    // The odd cache line keeps the lanes from competing for one cache set.
    u32 stride = round_up(2 * top, 128) + 64;
    std::vector<char> larger(size_t(stride) * LANES, POISON);
    for (size_t i = 0; i < LANES; i++)
      std::copy_n(local.begin() + i * local_stride, local_stride, larger.begin() + i * stride);
    local.swap(larger);
    local_stride = stride;
  }
  return LOCAL_WINDOW + start;
}

void Warp::fault(int lane, CUresult code, const std::string &reason) {
  auto thread = [&](int axis) { return u32(block->thread_index[axis][index * LANES + lane]); };
  char where[128];
  snprintf(where, sizeof where, " at PTX line %d, block %u,%u,%u, thread %u,%u,%u", module->ops[pc - 1].line,
           block->index.x, block->index.y, block->index.z, thread(0), thread(1), thread(2));
  throw Failure{code, block->kernel->name + ": " + reason + where};
}

void run_kernel(const Launch &launch) {
  alignas(1024) static char shared[MAX_SHARED_BYTES];
  static Block block;
  static_cast<Launch &>(block) = launch;
  block.shared = shared;
  block.shared_size = launch.kernel->static_shared + launch.dynamic_shared;
  for (u32 i = 0; i < launch.block.count(); i++) {
    block.thread_index[0][i] = i % launch.block.x;
    block.thread_index[1][i] = i / launch.block.x % launch.block.y;
    block.thread_index[2][i] = i / launch.block.x / launch.block.y;
  }

  DefaultFloatEnvironment environment;
  bool backwards = getenv("CUDA_EMULATOR_BACKWARDS");
  const Dim &grid = launch.grid;
  for (u64 count = grid.count(), i = 0; i < count; i++) {
    u64 n = backwards ? count - 1 - i : i;
    block.index = {u32(n % grid.x), u32(n / grid.x % grid.y), u32(n / grid.x / grid.y)};
    run_block(block, backwards);
  }
}
