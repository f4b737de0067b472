// Collectives: shuffles, votes, matches and reductions in a warp, and barriers in a block.
#include <algorithm>

#include "decode.h"
#include "machine.h"

namespace {
enum Collective {
  SYNC,
  SHUFFLE_UP,
  SHUFFLE_DOWN,
  SHUFFLE_BUTTERFLY,
  SHUFFLE_INDEX,
  VOTE_ALL,
  VOTE_ANY,
  VOTE_UNIFORM,
  VOTE_BALLOT,
  MATCH_ANY,
  MATCH_ALL,
  SUM,
  MINIMUM,
  MAXIMUM,
  AND,
  OR,
  XOR,
};
enum BarrierMode { WAIT, ARRIVE, COUNT, ALL, ANY };

constexpr u64 ABSENT = 0xdeadbeef;  // The value read from a lane that does not participate.

struct LaneResult {
  u64 value;
  bool flag = false;
};

LaneResult shuffle(Warp &warp, const Op &op, int lane, u32 group) {
  int b = warp.at(op.in[2])[lane] & 31, c = warp.at(op.in[3])[lane];
  int segment = c >> 8 & 31, first = lane & segment, bound = first | (c & 31 & ~segment);
  int from = op.kind == SHUFFLE_UP          ? lane - b
             : op.kind == SHUFFLE_DOWN      ? lane + b
             : op.kind == SHUFFLE_BUTTERFLY ? lane ^ b
                                            : first | (b & ~segment);
  bool valid = op.kind == SHUFFLE_UP ? from >= bound : from <= bound;
  if (!valid) from = lane;
  return {group >> from & 1 ? warp.contributed[from] : ABSENT, valid};
}

// `number` says whether the values are signed.
u64 reduce(Warp &warp, const Op &op, u32 group) {
  auto value = [&](int lane) {
    return op.number ? s64(s32(warp.contributed[lane])) : s64(warp.contributed[lane]);
  };
  s64 total = value(std::countr_zero(group));
  for_each_lane(group & (group - 1), [&](int lane) {
    s64 next = value(lane);
    switch (op.kind) {
      case SUM: total += next; break;
      case MINIMUM: total = std::min(total, next); break;
      case MAXIMUM: total = std::max(total, next); break;
      case AND: total &= next; break;
      case OR: total |= next; break;
      default: total ^= next;
    }
  });
  return total;
}

LaneResult compute_result(Warp &warp, const Op &op, int lane, u32 group) {
  if (op.kind == SYNC) return {0};
  if (op.kind <= SHUFFLE_INDEX) return shuffle(warp, op, lane, group);
  if (op.kind >= SUM) return {reduce(warp, op, group)};
  u64 reference = op.kind <= VOTE_BALLOT ? 1 : warp.contributed[lane], same = 0;
  for (int other = 0; other < LANES; other++)
    same |= LANE_BIT[other] & -u64(warp.contributed[other] == reference);
  same &= group;
  switch (op.kind) {
    case VOTE_ALL: return {same == group};
    case VOTE_ANY: return {same != 0};
    case VOTE_UNIFORM: return {same == group || !same};
    case MATCH_ALL: return {same == group ? warp.members[lane] : 0, same == group};
    default: return {same};
  }
}

// Contributes the low `size` bits of in[1] to the lanes in the mask in[0].
void reach_collective(Warp &warp, const Op &op) {
  for_each_lane(warp.active, [&](int lane) {
    warp.members[lane] = warp.at(op.in[0])[lane];
    warp.contributed[lane] = warp.at(op.in[1])[lane] & ~0ull >> (64 - op.size);
    if (!(warp.members[lane] >> lane & 1))
      warp.fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "a lane that is missing from its own member mask");
  });
  warp.at_collective |= warp.active;
  warp.wait();
  complete_collectives(warp);
}

// Arrives at barrier in[0], which expects in[1] threads, with the predicate in[2].
void reach_barrier(Warp &warp, const Op &op) {
  int first = std::countr_zero(warp.active);
  u32 name = warp.at(op.in[0])[first];
  if (name >= BARRIERS) warp.fault(first, CUDA_ERROR_ILLEGAL_INSTRUCTION, "a barrier number out of range");
  Barrier &barrier = warp.block->barriers[name];
  barrier.expected = warp.at(op.in[1])[first];
  barrier.arrived += std::popcount(warp.active);
  barrier.ones += std::popcount(warp.get_lanes_where(op.in[2]));
  if (op.kind == ARRIVE) return;
  warp.at_barrier[name] |= warp.active;
  warp.wait();
}

void decode_barrier(Code &code, Instruction &instruction) {
  std::vector<Operand> operands = instruction.operands;
  for (Token ignored : {"cta", "aligned", "sync"}) instruction.take(ignored);
  int use = instruction.take("arrive") ? ARRIVE : WAIT, result = SINK, predicate = SINK;
  if (instruction.take("red")) {
    use = COUNT + instruction.take_one({"popc", "and", "or"});
    result = code.get_slot(operands.at(0));
    predicate = code.read(operands.back());
    operands.pop_back();
    operands.erase(operands.begin());
  }
  int name = code.read(operands.at(0)),
      expected = operands.size() > 1 ? code.read(operands[1]) : code.constant(0);
  Op &op = code.step(reach_barrier);
  op.kind = use;
  op.in[0] = name;
  op.in[1] = expected;
  op.in[2] = predicate;
  op.out[0] = result;
}

int take_collective_kind(Instruction &instruction) {
  auto pick = [&](Collective first, std::initializer_list<Token> modes) {
    int mode = instruction.take_one(modes);
    if (mode < 0 || instruction.type().real()) reject_ptx("this form is not supported");
    return first + mode;
  };
  if (instruction.name == "shfl") return pick(SHUFFLE_UP, {"up", "down", "bfly", "idx"});
  if (instruction.name == "vote") return pick(VOTE_ALL, {"all", "any", "uni", "ballot"});
  if (instruction.name == "match") return pick(MATCH_ANY, {"any", "all"});
  if (instruction.name == "redux") return pick(SUM, {"add", "min", "max", "and", "or", "xor"});
  return SYNC;
}

void decode_warp_collective(Code &code, Instruction &instruction) {
  const std::vector<Operand> &operands = instruction.operands;
  if (!instruction.take("sync") || operands.empty()) reject_ptx("only the .sync form is supported");
  int kind = take_collective_kind(instruction);
  int in[4] = {code.read(operands.back())};
  for (size_t i = 1; i + 1 < operands.size() && i < 4; i++) in[i] = code.read(operands[i]);
  Op &op = code.step(reach_collective);
  std::copy_n(in, 4, op.in);
  op.kind = kind;
  op.size = instruction.name == "vote" ? 1 : instruction.type().bits;
  op.number = instruction.type().kind == Type::SIGNED;
  if (kind != SYNC) op.out[0] = code.get_slot(operands[0]);
  if (!operands[0].items.empty()) op.out[1] = code.get_slot(operands[0].items[0]);
}
}  // namespace

void complete_collectives(Warp &warp) {
  for (u32 unchecked = warp.at_collective; unchecked;) {
    int first = std::countr_zero(unchecked), kind = warp.get_waiting_op(first).kind;
    u32 members = warp.members[first], group = members & warp.live, present = 0;
    for_each_lane(group & warp.at_collective, [&](int lane) {
      present |= u32(warp.members[lane] == members && warp.get_waiting_op(lane).kind == kind) << lane;
    });
    unchecked &= ~present;
    if (present != group) continue;
    for_each_lane(group, [&](int lane) {
      const Op &op = warp.get_waiting_op(lane);
      auto [value, flag] = compute_result(warp, op, lane, group);
      warp.at(op.out[0])[lane] = value;
      warp.at(op.out[1])[lane] = flag;
    });
    warp.at_collective &= ~group;
    warp.waiting &= ~group;
  }
}

bool release_barriers(Block &block, const std::vector<Warp *> &warps) {
  bool released = false;
  for (int name = 0; name < BARRIERS; name++) {
    auto [arrived, expected, ones] = block.barriers[name];
    if (!arrived || arrived < std::min(expected ? expected : MAX_THREADS, block.live_threads)) continue;
    for (Warp *warp : warps) {
      for_each_lane(warp->at_barrier[name], [&, ones = ones, all = ones == arrived](int lane) {
        const Op &op = warp->get_waiting_op(lane);
        warp->at(op.out[0])[lane] = op.kind == COUNT ? ones : op.kind == ALL ? all : ones != 0;
      });
      warp->waiting &= ~warp->at_barrier[name];
      warp->at_barrier[name] = 0;
    }
    block.barriers[name] = {};
    released = true;
  }
  return released;
}

bool decode_collective(Code &code, Instruction &instruction) {
  bool barrier = instruction.is({"bar", "barrier"});
  if (barrier && !instruction.take("warp")) decode_barrier(code, instruction);
  else if (barrier || instruction.is({"shfl", "vote", "match", "redux"}))
    decode_warp_collective(code, instruction);
  else return false;
  return true;
}
