// Register allocation and shared memory layout.
#include <algorithm>
#include <queue>

#include "program.h"

namespace {
struct LiveRange {
  int first = -1, last = -1;
  bool starts_with_write = false;
};

// For each op, the first and last op of the outermost loop around it.
std::vector<LiveRange> find_outer_loops(const Op *ops, int count, int start) {
  std::vector<LiveRange> loops(count);
  for (int last = count - 1; last >= 0;) {
    int first = last;
    for (int i = last; i >= first; i--)
      if (ops[i].target >= 0) first = std::min(first, ops[i].target - start);
    std::fill(&loops[first], &loops[last] + 1, LiveRange{first, last});
    last = first - 1;
  }
  return loops;
}

template <class Visit> void for_each_register(Op &op, Visit visit) {
  for (int &slot : op.in)
    if (slot >= FIRST_REGISTER) visit(slot, false);
  for (int &slot : op.out)
    if (slot >= FIRST_REGISTER) visit(slot, true);
}
}  // namespace

void assign_slots(Module &module, Function &function, int registers) {
  Op *ops = &module.ops[function.start];
  int count = module.ops.size() - function.start;
  std::vector<LiveRange> ranges(registers);
  std::vector<int> label_counts(count + 1);
  for (int i = 0; i < count; i++) {
    if (ops[i].target >= 0) label_counts[ops[i].target - function.start] = 1;
    for_each_register(ops[i], [&](int slot, bool writes) {
      if (ranges[slot].first < 0) ranges[slot] = {i, i, writes};
      ranges[slot].last = i;
    });
  }
  for (int i = 1; i < count; i++) label_counts[i] += label_counts[i - 1];

  // A register may carry a value around a loop, unless its first write dominates all its uses.
  std::vector<LiveRange> loops = find_outer_loops(ops, count, function.start);
  std::vector<std::pair<int, int>> by_start;
  for (int slot = FIRST_REGISTER; slot < registers; slot++) {
    LiveRange &range = ranges[slot];
    if (range.first < 0) continue;
    if (!range.starts_with_write || label_counts[range.first] != label_counts[range.last])
      range = {loops[range.first].first, loops[range.last].last};
    by_start.push_back({range.first, slot});
  }
  std::sort(by_start.begin(), by_start.end());

  function.first_slot = module.slots;
  std::vector<int> assigned(registers), free_slots;
  std::priority_queue<std::pair<int, int>> active;  // By negated last op, so the earliest is on top.
  for (auto [first, slot] : by_start) {
    for (; !active.empty() && -active.top().first < first; active.pop())
      free_slots.push_back(active.top().second);
    if (free_slots.empty()) free_slots.push_back(module.slots++);
    assigned[slot] = free_slots.back();
    free_slots.pop_back();
    active.push({-ranges[slot].last, assigned[slot]});
  }
  function.slots = module.slots - function.first_slot;
  for (int i = 0; i < count; i++) for_each_register(ops[i], [&](int &slot, bool) { slot = assigned[slot]; });
}

void lay_out_shared(Module &module) {
  for (Function &kernel : module.functions) {
    if (!kernel.is_kernel) continue;
    std::set<int> used = kernel.shared_used, seen;
    std::vector<int> pending(kernel.functions_used.begin(), kernel.functions_used.end());
    pending.insert(pending.end(), module.functions_in_data.begin(), module.functions_in_data.end());
    while (!pending.empty()) {
      int index = pending.back();
      pending.pop_back();
      if (!seen.insert(index).second) continue;
      const Function &callee = module.functions[index];
      used.insert(callee.shared_used.begin(), callee.shared_used.end());
      pending.insert(pending.end(), callee.functions_used.begin(), callee.functions_used.end());
    }

    kernel.shared_offsets.resize(module.shared.size());
    for (bool dynamic : {false, true})
      for (int index : used) {
        auto [size, alignment] = module.shared[index];
        if (dynamic != !size) continue;
        kernel.shared_offsets[index] = round_up(kernel.static_shared, alignment);
        kernel.static_shared = kernel.shared_offsets[index] + size;
      }
    kernel.max_dynamic_shared = DEFAULT_SHARED_BYTES - std::min(kernel.static_shared, DEFAULT_SHARED_BYTES);
  }
}
