// The state of a running kernel.
//
// Blocks run one after another, and so do the warps of a block, each until it ends or must wait. Every lane
// has its own program counter. Those with the lowest one run together, which makes them reconverge
// after a branch.
#pragma once
#include <array>
#include <bit>

#include "program.h"

constexpr int BARRIERS = 16;

// As a table, so that loops which test a mask vectorise.
alignas(64) constexpr auto LANE_BIT = [] {
  std::array<u64, LANES> bits;
  for (int lane = 0; lane < LANES; lane++) bits[lane] = 1ull << lane;
  return bits;
}();

template <class Visit> void for_each_lane(u32 mask, Visit visit) {
  for (; mask; mask &= mask - 1) visit(std::countr_zero(mask));
}

// Only one kernel runs at a time, so code can hold this address.
alignas(16) inline char parameter_buffer[MAX_PARAMETER_BYTES];

struct Launch {
  const Function *kernel;
  Dim grid, block;
  u32 dynamic_shared, stack_limit;
};

struct Barrier {
  u32 arrived = 0, expected = 0, ones = 0;  // Expecting 0 means every thread that has not ended.
};

struct Block : Launch {
  Dim index;
  u32 live_threads;
  char *shared;
  u32 shared_size;
  Barrier barriers[BARRIERS];
  alignas(64) u64 thread_index[3][MAX_THREADS];
};

// One call that a lane has not yet returned from.
struct Activation {
  const Function *callee;
  const CallSite *site;
  u32 return_to, top, stack_used;
  u64 frame;
  bool saved_slots;
};

struct Thread {
  u32 pc;       // Out of date while the lane is active.
  u32 top;      // How much of its local memory is in use.
  u32 stack_used;  // How much of that counts against the context's stack limit.
  std::vector<Activation> calls;
  std::vector<u64> saved_slots;  // Those of functions that were reentered.
};

struct alignas(64) Slot {
  u64 lanes[LANES];
};

struct Warp {
  Block *block;
  const Module *module;
  u32 index;
  u32 live, active, waiting;  // Masks of lanes.
  u32 pc;                     // The next op of the active lanes.
  u32 reconverge_pc;                 // Where they reconverge with other lanes.
  int backedge_budget;               // Backward branches left before preemption.
  int favored_lane;
  Thread threads[LANES];
  std::vector<Slot> slots;
  std::vector<char> local;
  u32 local_stride = 0;

  u32 at_barrier[BARRIERS];
  u32 at_collective;
  u32 members[LANES];  // The member mask of each lane at a collective,
  u64 contributed[LANES];  // and the value that it contributes.

  u64 *at(int slot) {
    return slot < 0 ? const_cast<u64 *>(module->constants.data()) + ~slot * LANES : slots[slot].lanes;
  }
  // The active lanes in which a predicate holds.
  u32 get_lanes_where(int slot);
  // Sets a slot in the active lanes.
  void write(int slot, const u64 *values);
  // Makes lanes inactive, to resume at `resume_pc` when they are next scheduled.
  void suspend(u32 lanes, u32 resume_pc);
  // Makes the active lanes wait at the current op, until they are taken out of `waiting`.
  void wait();
  const Op &get_waiting_op(int lane) const { return module->ops[threads[lane].pc - 1]; }
  // Allocates local memory for a lane, and returns its address.
  u64 push(int lane, u64 size, u32 alignment);
  char *local_bytes(int lane, u64 address) { return &local[size_t(lane) * local_stride + u32(address)]; }
  // Checks a generic address, and translates it to a host pointer.
  char *bytes(int lane, u64 address, u32 size);
  [[noreturn]] void fault(int lane, CUresult code, const std::string &reason);
};

void run_kernel(const Launch &launch);
// Completes every warp collective that all its members have reached.
void complete_collectives(Warp &warp);
// The same for barriers. Returns whether any was released.
bool release_barriers(Block &block, const std::vector<Warp *> &warps);
