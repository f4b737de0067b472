// The functions that a driver supplies to kernels: printf, assert, malloc and free.
#include <cstdio>

#include "decode.h"
#include "machine.h"

namespace {
// One lane's view of a call.
struct Caller {
  Warp &warp;
  int lane;
  const CallSite &site;

  char *get_bytes(const Variable &variable) {
    return warp.local_bytes(lane, warp.at(FRAME)[lane] + variable.offset);
  }

  u64 read_argument(int index) {
    u64 value = 0;
    memcpy(&value, get_bytes(site.arguments.at(index)), std::min(site.arguments[index].size, 8u));
    return value;
  }

  std::string read_string(u64 address) {
    if (!address) return "(null)";
    std::string result;
    while (char c = *warp.bytes(lane, address++, 1)) result += c;
    return result;
  }
};

template <class T> std::string format_value(const std::string &format, T value) {
  std::string result(std::max(snprintf(nullptr, 0, format.c_str(), value), 0), 0);
  snprintf(result.data(), result.size() + 1, format.c_str(), value);
  return result;
}

// Returns how many arguments it used.
u64 print(Caller caller) {
  std::string format = caller.read_string(caller.read_argument(0)), output;
  u64 cursor = caller.read_argument(1), used = 0;
  auto next = [&]<class T>(T) {
    u64 address = round_up(cursor, sizeof(T));
    cursor = address + sizeof(T);
    used++;
    return *(T *)caller.warp.bytes(caller.lane, address, sizeof(T));
  };
  for (size_t index = 0; index < format.size(); index++) {
    size_t end =
        format[index] == '%' ? format.find_first_not_of("-+ #0123456789.*hlzjt", index + 1) : format.npos;
    if (end == format.npos) {
      output += format[index];
      continue;
    }
    std::string field;
    for (; index < end; index++)
      field += format[index] == '*' ? std::to_string(next(s32())) : std::string(1, format[index]);
    bool wide = field.find_first_of("lzjt") != field.npos;
    char kind = format[end];
    field += kind;
    if (kind == '%') output += '%';
    else if (kind == 's') output += format_value(field, caller.read_string(next(u64())).c_str());
    else if (strchr("aAeEfFgG", kind)) output += format_value(field, next(f64()));
    else if (!strchr("cdiouxXp", kind)) output += field;
    else output += wide || kind == 'p' ? format_value(field, next(u64())) : format_value(field, next(u32()));
  }
  fwrite(output.data(), 1, output.size(), stdout);
  fflush(stdout);
  return used;
}

u64 fail_assertion(Caller caller) {
  std::string location =
      caller.read_string(caller.read_argument(1)) + ":" + std::to_string(caller.read_argument(2));
  caller.warp.fault(caller.lane, CUDA_ERROR_ASSERT,
                    location + ": assertion `" + caller.read_string(caller.read_argument(0)) + "` failed");
}

u64 allocate_memory(Caller caller) {
  try {
    return allocate(Region::ALLOCATED, caller.warp.module->device, caller.read_argument(0)).start;
  } catch (const Failure &) {
    return 0;
  }
}

u64 free_memory(Caller caller) {
  if (u64 address = caller.read_argument(0)) release(address, Region::ALLOCATED);
  return 0;
}

template <u64 (*FUNCTION)(Caller)> void for_each_caller(Warp &warp, const Op &op) {
  for_each_lane(warp.active, [&](int lane) {
    Caller caller{warp, lane, warp.module->calls[op.number]};
    u64 result = FUNCTION(caller);
    for (const Variable &variable : caller.site.results)
      memcpy(caller.get_bytes(variable), &result, std::min(variable.size, 8u));
  });
}
}  // namespace

Step find_system_call(Token name) {
  if (name == "vprintf") return for_each_caller<print>;
  if (name == "__assertfail") return for_each_caller<fail_assertion>;
  if (name == "malloc") return for_each_caller<allocate_memory>;
  if (name == "free") return for_each_caller<free_memory>;
  return nullptr;
}
