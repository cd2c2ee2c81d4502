// Pinned and registered host memory.
#include <sys/auxv.h>
#include <sys/mman.h>

#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "memory.h"

namespace driver {
namespace {

struct Pinned {
  Range range;
  bool registered = false;
  bool read_only = false;
};
auto& pinned = immortal<std::map<Address, Pinned>>();
const uint64_t page_size = getauxval(AT_PAGESZ);

const Pinned* pinned_in(Range range) {
  for (const auto& [start, each] : pinned) {
    if (each.range.overlaps(range)) return &each;
  }
  return nullptr;
}

/// The kernel will not pin a file on disk, nor pin for writing what cannot be written.
bool can_pin(Range range, bool read_only) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    Address start = 0, end = 0;
    char rights[5] = {};
    std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s", &start, &end, rights);
    if (!range.overlaps({start, end - start})) continue;
    if (rights[0] != 'r' || (rights[1] != 'w' && !read_only)) return false;
    const size_t slash = line.find('/');
    const std::string path = slash == std::string::npos ? "" : line.substr(slash);
    if (!path.empty() && !path.starts_with("/memfd:") && !path.starts_with("/dev/")) return false;
  }
  return true;
}

void pin(Pinned memory) {
  pinned[memory.range.start] = memory;
  count(memory.registered ? "registeredBytes" : "pinnedBytes", memory.range.size);
}

void unpin(Pinned memory) {
  check_idle(memory.range);
  pinned.erase(memory.range.start);
  count(memory.registered ? "registeredBytes" : "pinnedBytes", -static_cast<int64_t>(memory.range.size));
}

}  // namespace

bool is_pinned(Address address) { return pinned_in({address, 1}); }

bool is_mapped(Range range) {
  const uint64_t lead = range.start % page_size;
  return msync(reinterpret_cast<void*>(range.start - lead), range.size + lead, MS_ASYNC) == 0;
}

void check_host(Range range, Access access) {
  if (!range.size) return;
  require(!is_device_address(range.start) && is_mapped(range), "the host range is not host memory");
  const Pinned* memory = pinned_in(range);
  if (!memory) return count("pageableBytes", range.size);
  require(memory->range.contains(range), "the host range crosses the edge of pinned memory");
  require(access == kRead || !memory->read_only, "the host range is registered as read-only");
}

EXPORT cuMemHostAlloc(void** pointer, size_t size, unsigned flags) {
  return call(__func__, Needs::Context, [&] {
    require(size > 0 && flags < 8, "the size is 0, or the flags are unknown");
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw kOutOfMemory;
    *pointer = std::memset(memory, kPoison, size);
    pin({{reinterpret_cast<Address>(memory), size}});
  });
}

EXPORT cuMemFreeHost(void* pointer) {
  return call(__func__, Needs::Context, [&] {
    const auto found = pinned.find(reinterpret_cast<Address>(pointer));
    require(found != pinned.end() && !found->second.registered, "not memory from cuMemHostAlloc");
    munmap(pointer, found->second.range.size);
    unpin(found->second);
  });
}

EXPORT cuMemHostRegister_v2(void* pointer, size_t size, unsigned flags) {
  return call(__func__, Needs::Context, [&] {
    const Range range{reinterpret_cast<Address>(pointer), size};
    const bool read_only = flags & 8;
    require((flags & ~11u) == 0, "unknown flags");
    require(size && size % page_size == 0 && range.start % page_size == 0 && is_mapped(range), "not whole pages");
    if (!attribute(99) || (read_only && !attribute(113))) throw kNotSupported;
    if (pinned_in(range)) throw kAlreadyRegistered;
    if (!can_pin(range, read_only)) throw kInvalidValue;
    pin({range, true, read_only});
  });
}

EXPORT cuMemHostUnregister(void* pointer) {
  return call(__func__, Needs::Context, [&] {
    const auto found = pinned.find(reinterpret_cast<Address>(pointer));
    require(found != pinned.end() && found->second.registered, "not the start of a registered range", kNotRegistered);
    if (!is_mapped(found->second.range)) report("the memory was unmapped while it was registered");
    unpin(found->second);
  });
}

}  // namespace driver
