// The table of memory regions.
#include "memory.h"

#include <cstdlib>
#include <map>

namespace {
constexpr u64 ALIGNMENT = 256;
constexpr u64 GAP = 1 << 20;  // Between regions, so that an overrun lands in none.

auto &regions = *new std::map<u64, Region>;
auto &used = *new std::map<int, u64>;
u64 next_address = DEVICE_START;
}  // namespace

u64 get_total_memory() {
  const char *setting = getenv("CUDA_EMULATOR_MEMORY");
  return setting ? strtoull(setting, nullptr, 0) : 16ull << 30;
}

u64 get_used_memory(int device) { return used[device]; }

const Region &allocate(Region::Kind kind, int device, u64 size) {
  bool pinned = kind == Region::PINNED;
  require(pinned || size <= get_total_memory() - used[device], CUDA_ERROR_OUT_OF_MEMORY);
  void *host;
  require(!posix_memalign(&host, ALIGNMENT, size), CUDA_ERROR_OUT_OF_MEMORY);
  memset(host, POISON, size);
  u64 start = u64(host);
  if (!pinned) {
    start = next_address;
    next_address += round_up(size, ALIGNMENT) + GAP;
    used[device] += size;
  }
  return regions[start] = {kind, device, start, size, (char *)host};
}

void register_host(int device, void *host, u64 size) {
  require(host && size);
  auto after = regions.lower_bound(u64(host));
  bool overlaps = find_region(u64(host)) || (after != regions.end() && after->first - u64(host) < size);
  require(!overlaps, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  regions[u64(host)] = {Region::REGISTERED, device, u64(host), size, (char *)host};
}

void release(u64 start, Region::Kind kind) {
  auto entry = regions.find(start);
  require(entry != regions.end() && entry->second.kind == kind,
          kind == Region::REGISTERED ? CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED : CUDA_ERROR_INVALID_VALUE);
  const Region &region = entry->second;
  if (!region.on_host()) used[region.device] -= region.size;
  if (kind != Region::REGISTERED) free(region.host);
  regions.erase(entry);
}

const Region *find_region(u64 address, u64 size) {
  auto after = regions.upper_bound(address);
  if (after == regions.begin()) return nullptr;
  const Region &region = std::prev(after)->second;
  return size <= region.size && address - region.start <= region.size - size ? &region : nullptr;
}

char *get_host_bytes(u64 address, u64 size) {
  const Region *region = find_region(address, size);
  require(region);
  return region->host + (address - region->start);
}
