// Moves, selections, packing, and the special registers.
#include <algorithm>
#include <chrono>

#include "lanewise.h"
#include "machine.h"

namespace {
void write_all(Warp &warp, const Op &op, u64 value) {
  Slot values;
  std::fill_n(values.lanes, LANES, value);
  warp.write(op.out[0], values.lanes);
}

// In the steps below, `number` is the axis.
u32 get_axis(const Dim &dim, const Op &op) { return op.number == 0 ? dim.x : op.number == 1 ? dim.y : dim.z; }

template <u64 (*VALUE)(u64 lane)> void by_lane(Warp &warp, const Op &op) {
  for_each_lane(warp.active, [&](int lane) { warp.at(op.out[0])[lane] = VALUE(lane); });
}

u64 lane_id(u64 lane) { return lane; }
u64 mask_eq(u64 lane) { return 1ull << lane; }
u64 mask_lt(u64 lane) { return mask_eq(lane) - 1; }
u64 mask_le(u64 lane) { return mask_lt(lane + 1); }
u64 mask_gt(u64 lane) { return ~mask_le(lane); }
u64 mask_ge(u64 lane) { return ~mask_lt(lane); }

u64 get_time_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}
void read_clock(Warp &warp, const Op &op) { write_all(warp, op, get_time_ns()); }

const std::pair<Token, Step> SPECIAL_REGISTERS[] = {
    {"%tid",
     [](Warp &w, const Op &op) { w.write(op.out[0], &w.block->thread_index[op.number][w.index * LANES]); }},
    {"%ntid", [](Warp &w, const Op &op) { write_all(w, op, get_axis(w.block->block, op)); }},
    {"%ctaid", [](Warp &w, const Op &op) { write_all(w, op, get_axis(w.block->index, op)); }},
    {"%nctaid", [](Warp &w, const Op &op) { write_all(w, op, get_axis(w.block->grid, op)); }},
    {"%warpid", [](Warp &w, const Op &op) { write_all(w, op, w.index); }},
    {"%dynamic_smem_size", [](Warp &w, const Op &op) { write_all(w, op, w.block->dynamic_shared); }},
    {"%total_smem_size", [](Warp &w, const Op &op) { write_all(w, op, w.block->shared_size); }},
    {"%laneid", by_lane<lane_id>},
    {"%lanemask_eq", by_lane<mask_eq>},
    {"%lanemask_lt", by_lane<mask_lt>},
    {"%lanemask_le", by_lane<mask_le>},
    {"%lanemask_gt", by_lane<mask_gt>},
    {"%lanemask_ge", by_lane<mask_ge>},
    {"%clock", read_clock},
    {"%clock64", read_clock},
    {"%globaltimer", read_clock},
    {"%globaltimer_lo", read_clock},
    {"%globaltimer_hi", [](Warp &w, const Op &op) { write_all(w, op, get_time_ns() >> 32); }},
};

int emit_step(Code &code, Step step, s64 number) {
  Op &op = code.step(step);
  op.number = number;
  return op.out[0] = code.new_temporary();
}

void pack(Code &code, const Operand &packed, const std::vector<Operand> &parts, int bits) {
  Compute append =
      lanewise([](u64 low, u64 high, u64 shift) { return (low & ~(~0ull << shift)) | high << shift; });
  int value = code.read(parts.at(0));
  for (size_t i = 1; i < parts.size(); i++)
    value = code.emit(append, value, code.read(parts[i]), code.constant(i * bits / parts.size()));
  code.assign(packed, value);
}

void unpack(Code &code, const std::vector<Operand> &parts, const Operand &packed, int bits) {
  Compute shift = lanewise([](u64 value, u64 by) { return value >> by; });
  int value = code.read(packed);
  for (size_t i = 0; i < parts.size(); i++)
    code.assign(parts[i], code.emit(shift, value, code.constant(i * bits / parts.size())));
}
}  // namespace

int read_special(Code &code, Token name) {
  if (name == "WARP_SZ") return code.constant(LANES);
  if (name == "%smid" || name == "%gridid" || name.starts_with("%envreg")) return code.constant(0);
  size_t dot = name.find('.');
  for (auto [special, step] : SPECIAL_REGISTERS)
    if (special == name.substr(0, dot))
      return emit_step(code, step, dot == Token::npos ? 0 : name.back() - 'x');
  reject_ptx(std::string(name) + " is unknown");
}

int read_shared_address(Code &code, int variable) {
  code.function->shared_used.insert(variable);
  Step step = [](Warp &warp, const Op &op) {
    write_all(warp, op, warp.block->kernel->shared_offsets[op.number]);
  };
  return emit_step(code, step, variable);
}

bool decode_move(Code &code, Instruction &instruction) {
  const std::vector<Operand> &operands = instruction.operands;
  Type type = instruction.type();
  Compute select = lanewise([](u64 a, u64 b, bool first) { return first ? a : b; });
  if (instruction.name == "mov") {
    if (operands.at(1).list) pack(code, operands[0], operands[1].items, type.bits);
    else if (operands[0].list) unpack(code, operands[0].items, operands[1], type.bits);
    else code.assign(operands[0], code.read(operands[1], type));
  } else if (instruction.name == "selp") {
    auto [a, b, c, _] = read_sources(code, instruction);
    code.assign(operands.at(0), code.emit(select, a, b, c));
  } else if (instruction.name == "slct") {
    int a = code.read(operands.at(1), instruction.types.at(0)),
        b = code.read(operands.at(2), instruction.types[0]);
    int c = code.read(operands.at(3), type);
    if (instruction.take("ftz")) c = emit_ftz(code, c, type);
    Compute test =
        type.real() ? lanewise([](f32 x) { return x >= 0; }) : lanewise([](s32 x) { return x >= 0; });
    code.assign(operands[0], code.emit(select, a, b, code.emit(test, c)));
  } else if (instruction.name == "activemask") {
    code.assign(operands.at(0),
                emit_step(code, [](Warp &w, const Op &op) { write_all(w, op, w.active); }, 0));
  } else {
    return false;
  }
  return true;
}
