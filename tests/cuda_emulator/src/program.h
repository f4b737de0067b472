// A decoded module: a list of micro-operations, each of which acts on a whole warp.
//
// Values live in slots of one u64 per lane. A reader takes only as many low bits as its type has.
// Negative slots are the module's constants.
#pragma once
#include <deque>
#include <map>
#include <set>
#include <string_view>
#include <vector>

#include "memory.h"

struct Op;
struct Warp;

// Computes every lane, active or not, so it must be safe on any input.
using Compute = void (*)(u64 *out, const u64 *a, const u64 *b, const u64 *c, const u64 *d);
// An operation that needs the warp's state: control flow, address checks and collectives.
using Step = void (*)(Warp &, const Op &);

enum FixedSlot {
  SINK,   // Written and never used.
  FRAME,  // The address of the running function's local variables.
  CARRY,
  FIRST_TEMPORARY,  // Temporaries last for one PTX instruction.
  FIRST_REGISTER = 64,
};

struct Op {
  Compute compute = nullptr;
  Step step = nullptr;
  int in[4] = {};
  int out[2] = {};
  int target = -1;  // Where a branch goes.
  int line = 0;
  int kind = 0;  // Each step defines the meaning of these three.
  int size = 0;
  s64 number = 0;
};

struct Variable {
  u32 offset, size;
};

struct Dim {
  u32 x = 0, y = 0, z = 0;
  u64 count() const { return u64(x) * y * z; }
  bool operator==(const Dim &) const = default;
};

struct Module;

struct Function {
  Module *module;
  std::string name;
  bool is_kernel = false;
  int start = -1;  // The first op, or -1 if there is no body.
  int first_slot = 0, slots = 0;
  std::vector<Variable> parameters, results;  // In the frame; a kernel's are in the parameter buffer.
  u32 frame_size = 0, local_size = 0;         // The second leaves out arguments.
  u32 frame_alignment = 16;
  std::set<int> functions_used, shared_used;

  // For kernels only.
  u32 parameter_size = 0, max_threads = MAX_THREADS;
  Dim required_block;
  std::vector<u32> shared_offsets;
  u32 static_shared = 0, max_dynamic_shared = 0;
  u32 registers = 32, stack_size = 0;  // From the cubin, if there is one.
};

struct SharedVariable {
  u32 size, alignment;  // Dynamic shared memory has size 0.
};

struct CallSite {
  std::vector<Variable> arguments, results;
};

struct Module {
  int device = 0, target = 0;
  std::vector<Op> ops;
  int slots = FIRST_REGISTER;
  std::vector<u64> constants;  // One copy per lane.
  std::deque<Function> functions;
  std::set<int> functions_in_data;
  std::vector<CallSite> calls;
  std::vector<SharedVariable> shared;
  std::map<std::string, Region> variables;

  ~Module() {
    for (auto &[name, region] : variables) release(region.start, region.kind);
  }
};

void parse_module(Module &module, std::string_view ptx);
// Linear-scan register allocation for the module's last function, so that its slots stay in cache.
void assign_slots(Module &module, Function &function, int registers);
void lay_out_shared(Module &module);
// The PTX in a cubin that was built with -lineinfo.
std::string extract_ptx(const char *cubin);
void read_resources(Module &module, const char *cubin);
