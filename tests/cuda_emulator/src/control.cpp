// Branches, calls, the stack, and the end of a thread.
#include <algorithm>

#include "decode.h"
#include "machine.h"

namespace {
// The minimum stack usage of a real call. Real frames also hold saved registers.
constexpr u32 CALL_BYTES = 8;

// Jumps where in[0] equals `kind`.
void branch(Warp &warp, const Op &op) {
  u32 holds = warp.get_lanes_where(op.in[0]);
  u32 taken = op.kind ? holds : warp.active & ~holds, target = op.target;
  if (!taken) return;
  if (target < warp.pc) warp.backedge_budget--;
  if (taken == warp.active) {
    warp.pc = target;
  } else if (target > warp.pc) {
    warp.suspend(taken, target);
    warp.reconverge_pc = std::min(warp.reconverge_pc, target);
  } else if (target < warp.pc) {
    warp.suspend(warp.active & ~taken, warp.pc);
    warp.reconverge_pc = std::min(warp.reconverge_pc, warp.pc);
    warp.pc = target;
  }
}

// Picks one of the `size` branches that follow.
void branch_by_index(Warp &warp, const Op &op) {
  for_each_lane(warp.active, [&](int lane) {
    u32 index = warp.at(op.in[0])[lane];
    if (index >= u32(op.size)) warp.fault(lane, CUDA_ERROR_INVALID_PC, "a branch index out of range");
    warp.suspend(1u << lane, warp.pc + index);
  });
}

void exit_threads(Warp &warp, const Op &) {
  warp.block->live_threads -= std::popcount(warp.active);
  warp.live &= ~warp.active;
  warp.active = 0;
  if (warp.at_collective) complete_collectives(warp);
}

// The driver sizes the stack for all but recursion and alloca. Those must fit the context's limit.
void reserve_stack(Warp &warp, int lane, u64 size) {
  u32 &stack_used = warp.threads[lane].stack_used;
  if (size > warp.block->stack_limit - stack_used)
    warp.fault(lane, CUDA_ERROR_ILLEGAL_ADDRESS,
               "stack overflow (the limit is " + std::to_string(warp.block->stack_limit) + ")");
  stack_used += size;
}

void copy_variables(Warp &warp, int lane, u64 to_frame, const std::vector<Variable> &to, u64 from_frame,
          const std::vector<Variable> &from) {
  for (size_t i = 0; i < std::min(to.size(), from.size()); i++)
    memcpy(warp.local_bytes(lane, to_frame + to[i].offset),
           warp.local_bytes(lane, from_frame + from[i].offset), std::min(to[i].size, from[i].size));
}

// Calls the function at in[0], from the call site `number`.
void call(Warp &warp, const Op &op) {
  const CallSite &site = warp.module->calls[op.number];
  for_each_lane(warp.active, [&](int lane) {
    u64 index = warp.at(op.in[0])[lane] - FUNCTION_WINDOW;
    if (index >= warp.module->functions.size() || warp.module->functions[index].start < 0)
      warp.fault(lane, CUDA_ERROR_INVALID_PC, "a call of something that is not a function");
    const Function &callee = warp.module->functions[index];
    Thread &thread = warp.threads[lane];
    u64 &frame = warp.at(FRAME)[lane];
    bool reentered =
        std::any_of(thread.calls.rbegin(), thread.calls.rend(), [&](auto &c) { return c.callee == &callee; });
    thread.calls.push_back({&callee, &site, warp.pc, thread.top, thread.stack_used, frame, reentered});
    if (reentered) {
      reserve_stack(warp, lane, callee.local_size + CALL_BYTES);
      for (int i = 0; i < callee.slots; i++)
        thread.saved_slots.push_back(warp.at(callee.first_slot + i)[lane]);
    }
    u64 new_frame = warp.push(lane, callee.frame_size, callee.frame_alignment);
    copy_variables(warp, lane, new_frame, callee.parameters, frame, site.arguments);
    frame = new_frame;
    warp.suspend(1u << lane, callee.start);
  });
}

void return_to_caller(Warp &warp, const Op &) {
  for_each_lane(warp.active, [&](int lane) {
    Thread &thread = warp.threads[lane];
    const Activation &call = thread.calls.back();
    u64 &frame = warp.at(FRAME)[lane];
    copy_variables(warp, lane, call.frame, call.site->results, frame, call.callee->results);
    for (int i = call.saved_slots ? call.callee->slots : 0; i--; thread.saved_slots.pop_back())
      warp.at(call.callee->first_slot + i)[lane] = thread.saved_slots.back();
    frame = call.frame;
    thread.top = call.top;
    thread.stack_used = call.stack_used;
    warp.suspend(1u << lane, call.return_to);
    thread.calls.pop_back();
  });
}

// Allocates in[0] bytes of stack, aligned to `size`.
void allocate_stack(Warp &warp, const Op &op) {
  for_each_lane(warp.active, [&](int lane) {
    u32 size = warp.at(op.in[0])[lane];
    reserve_stack(warp, lane, size);
    warp.at(op.out[0])[lane] = warp.push(lane, size, op.size);
  });
}

void save_stack(Warp &warp, const Op &op) {
  for_each_lane(warp.active, [&](int lane) {
    warp.at(op.out[0])[lane] = LOCAL_WINDOW + warp.threads[lane].top;
  });
}

void restore_stack(Warp &warp, const Op &op) {
  for_each_lane(warp.active, [&](int lane) {
    Thread &thread = warp.threads[lane];
    u32 freed = thread.top - std::min<u32>(thread.top, warp.at(op.in[0])[lane]);
    thread.top -= freed;
    thread.stack_used -= std::min(freed, thread.stack_used);
  });
}

void trap(Warp &warp, const Op &) {
  warp.fault(std::countr_zero(warp.active), CUDA_ERROR_LAUNCH_FAILED, "trap");
}

void sleep(Warp &warp, const Op &) { warp.backedge_budget = 0; }

Op &emit_step_with(Code &code, Step step, const Operand &input) {
  int slot = code.read(input);
  Op &op = code.step(step);
  op.in[0] = slot;
  return op;
}

void emit_jump(Code &code, Token label) {
  emit_branch(code, Operand{"1"}, true);
  code.set_target(label);
}

void decode_call(Code &code, const std::vector<Operand> &operands) {
  auto variables = [&](const Operand &list) {
    std::vector<Variable> resolved;
    for (const Operand &item : list.items) {
      std::optional<Symbol> symbol = code.find(item.text);
      if (!symbol || symbol->kind != Symbol::IN_FRAME) reject_ptx("arguments must be .param variables");
      resolved.push_back({u32(symbol->value), symbol->size});
    }
    return resolved;
  };
  size_t callee = operands.at(0).list;
  CallSite site;
  if (callee) site.results = variables(operands[0]);
  if (callee + 1 < operands.size()) site.arguments = variables(operands[callee + 1]);
  Step builtin = find_system_call(operands.at(callee).text);
  emit_step_with(code, builtin ? builtin : call, operands[callee]).number = code.module.calls.size();
  code.module.calls.push_back(site);
}
}  // namespace

Op &emit_branch(Code &code, const Operand &guard, bool when) {
  Op &op = emit_step_with(code, branch, Operand{guard.text});
  op.kind = when != guard.negated;
  return op;
}

void emit_return(Code &code) { code.step(code.function->is_kernel ? exit_threads : return_to_caller); }

bool decode_control(Code &code, Instruction &instruction) {
  const std::vector<Operand> &operands = instruction.operands;
  Token name = instruction.name;
  if (name == "bra") emit_jump(code, operands.at(0).text);
  else if (name == "call") decode_call(code, operands);
  else if (name == "ret") emit_return(code);
  else if (name == "exit") code.step(exit_threads);
  else if (name == "trap" || name == "brkpt") code.step(trap);
  else if (name == "nanosleep") code.step(sleep);
  else if (name == "stacksave") code.step(save_stack).out[0] = code.get_slot(operands.at(0));
  else if (name == "stackrestore") emit_step_with(code, restore_stack, operands.at(0));
  else if (name == "alloca") {
    Op &op = emit_step_with(code, allocate_stack, operands.at(1));
    op.out[0] = code.get_slot(operands[0]);
    op.size = std::max<u64>(8, operands.size() > 2 ? parse_literal(operands[2].text, false, {}) : 0);
  } else if (name == "brx" && instruction.take("idx")) {
    const std::vector<Token> &table = code.branch_tables.at(operands.at(1).text);
    emit_step_with(code, branch_by_index, operands[0]).size = table.size();
    for (Token label : table) emit_jump(code, label);
  } else {
    return false;
  }
  instruction.take("uni");
  return true;
}
