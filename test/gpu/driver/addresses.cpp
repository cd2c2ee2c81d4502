// Device addresses lie in a range that the host can never touch. The bytes are mapped at a fixed distance above it.
#include <sys/mman.h>

#include "memory.h"

namespace driver {

std::map<Address, Mapping>& mappings = immortal<std::map<Address, Mapping>>();

namespace {

constexpr uint64_t kSpace = uint64_t{64} << 30;
constexpr int kUnbacked = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
auto& reserved = immortal<std::map<Address, uint64_t>>();

Address space() {
  static void* const start = mmap(nullptr, 2 * kSpace, PROT_NONE, kUnbacked, -1, 0);
  if (start == MAP_FAILED) throw kOutOfMemory;
  return reinterpret_cast<Address>(start);
}

uint8_t* backing(Address address) { return reinterpret_cast<uint8_t*>(address + kSpace); }

uint64_t round_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace

Address reserve(uint64_t size, uint64_t alignment) {
  if (size > kSpace) throw kOutOfMemory;
  size = round_up(size, kPage);
  Address start = round_up(space(), alignment);
  for (const auto& [other, length] : reserved) {
    if (start + size <= other) break;
    start = round_up(other + length, alignment);
  }
  if (start + size > space() + kSpace) throw kOutOfMemory;
  reserved[start] = size;
  return start;
}

void unreserve(Address start) { reserved.erase(start); }

Mapping& map(Range range, Kind kind, std::shared_ptr<Block> block) {
  constexpr int flags = MAP_SHARED | MAP_FIXED;
  if (mmap(backing(range.start), range.size, PROT_READ | PROT_WRITE, flags, block->descriptor, kPage) == MAP_FAILED) {
    throw kOutOfMemory;
  }
  count("mappings");
  if (block->imported) count("imports");
  return mappings[range.start] = {.range = range, .kind = kind, .block = std::move(block), .id = next_id()};
}

void unmap(Address start) {
  const Mapping& mapping = mappings.at(start);
  check_idle(mapping.range);
  mmap(backing(start), mapping.range.size, PROT_NONE, kUnbacked | MAP_FIXED, -1, 0);
  count("mappings", -1);
  if (mapping.block->imported) count("imports", -1);
  mappings.erase(start);
}

Mapping* mapping_at(Address address) {
  auto above = mappings.upper_bound(address);
  if (above == mappings.begin()) return nullptr;
  Mapping& mapping = (--above)->second;
  return mapping.range.contains({address, 1}) ? &mapping : nullptr;
}

uint8_t* device_bytes(Range range, int device, Access access) {
  for (Address at = range.start; at - range.start < range.size;) {
    const Mapping* mapping = mapping_at(at);
    require(mapping, "the range is not all device memory: it was freed, or is out of bounds");
    require(mapping->kind == Kind::Vmm || mapping->range.contains(range), "the range is out of bounds");
    require((mapping->access[device] & access) == access, "this device has no such access to the range");
    require(mapping->kind != Kind::Ipc || mapping->block->exporter_holds(),
            "the exporter has freed the memory or died");
    at = mapping->range.start + mapping->range.size;
  }
  return backing(range.start);
}

bool is_device_address(Address address) { return address - space() < kSpace; }

}  // namespace driver
