// The address space that kernels see. Device addresses are synthetic, so the host cannot dereference them,
// and are never reused, so a use after free is caught.
#pragma once
#include "basics.h"

// The top bits of an address say what it points to.
constexpr u64 WINDOW_SIZE = 1ull << 32;
constexpr u64 SHARED_WINDOW = 0x1000 * WINDOW_SIZE;
constexpr u64 LOCAL_WINDOW = 0x1100 * WINDOW_SIZE;
constexpr u64 PARAMETER_WINDOW = 0x1200 * WINDOW_SIZE;
constexpr u64 FUNCTION_WINDOW = 0x1300 * WINDOW_SIZE;
constexpr u64 DEVICE_START = 0x2000 * WINDOW_SIZE;
constexpr u64 DEVICE_END = 0x4000 * WINDOW_SIZE;

constexpr u64 get_window(u64 address) { return address & -WINDOW_SIZE; }

struct Region {
  enum Kind { ALLOCATED, VARIABLE, CONSTANT, PINNED, REGISTERED };
  Kind kind;
  int device;
  u64 start, size;
  char *host;

  bool on_host() const { return kind == PINNED || kind == REGISTERED; }
};

u64 get_total_memory();
u64 get_used_memory(int device);
const Region &allocate(Region::Kind kind, int device, u64 size);
void register_host(int device, void *host, u64 size);
void release(u64 start, Region::Kind kind);
// The region that holds all of these bytes, or null.
const Region *find_region(u64 address, u64 size = 1);
// Translates an address to a host pointer. Fails unless one region holds them all.
char *get_host_bytes(u64 address, u64 size);
