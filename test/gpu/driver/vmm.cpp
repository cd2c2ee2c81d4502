// Virtual memory management: physical memory, addresses and access rights, each with calls of its own.
#include <fcntl.h>

#include <algorithm>
#include <bit>

#include "memory.h"

namespace driver {

struct Properties {
  int32_t type, handle_types, location_type, ordinal;
  uint64_t reserved[2];
};
static_assert(sizeof(Properties) == 32);

struct AccessDescription {
  int32_t location_type, ordinal, access;
};

namespace {

auto& handles = immortal<std::map<uint64_t, std::shared_ptr<Block>>>();
auto& reservations = immortal<std::map<Address, uint64_t>>();

/// These calls need no context, but fail in a poisoned one.
int vmm_call(const char* symbol, const std::function<void()>& body) {
  return call(symbol, Needs::Init, [&] {
    if (!attribute(102)) throw kNotSupported;
    if (current_device() >= 0 && contexts[current_device()].error) throw Status{contexts[current_device()].error};
    body();
  });
}

int device_for(const Properties& properties) {
  require(properties.type == 1 && properties.location_type == 1 && (properties.handle_types & ~1) == 0 &&
              !properties.reserved[0] && !properties.reserved[1],
          "bad allocation properties");
  if (properties.handle_types && !attribute(103)) throw kNotSupported;
  return physical_device(properties.ordinal);
}

void check_size(uint64_t size) { require(size && size % kGranularity == 0, "not a multiple of the granularity"); }

uint64_t add_handle(std::shared_ptr<Block> block) {
  count("handles");
  return handles.emplace(next_id(), std::move(block)).first->first;
}

const std::shared_ptr<Block>& find_handle(uint64_t handle) {
  require(handles.contains(handle), "not a live allocation handle");
  return handles[handle];
}

bool has_mappings(Range range) {
  return std::ranges::any_of(mappings, [&](const auto& entry) { return entry.second.range.overlaps(range); });
}

std::vector<Mapping*> whole_mappings(Range range) {
  std::vector<Mapping*> found;
  for (Address at = range.start; found.empty() || at - range.start < range.size; at += found.back()->range.size) {
    Mapping* mapping = mapping_at(at);
    require(mapping && mapping->kind == Kind::Vmm && range.contains(mapping->range), "not a range of whole mappings");
    found.push_back(mapping);
  }
  return found;
}

}  // namespace

EXPORT cuMemGetAllocationGranularity(size_t* size, const Properties* properties, int option) {
  return vmm_call(__func__, [&] {
    device_for(*properties);
    require(option == 0 || option == 1, "unknown option");
    *size = kGranularity;
  });
}

EXPORT cuMemCreate(uint64_t* handle, size_t size, const Properties* properties, uint64_t flags) {
  return vmm_call(__func__, [&] {
    require(flags == 0, "the flags must be 0");
    check_size(size);
    const auto block = Block::create(device_for(*properties), size);
    block->header->shareable = properties->handle_types;
    *handle = add_handle(block);
  });
}

EXPORT cuMemRelease(uint64_t handle) {
  return vmm_call(__func__, [&] {
    require(handles.erase(handle), "not a live allocation handle");
    count("handles", -1);
  });
}

EXPORT cuMemExportToShareableHandle(int* descriptor, uint64_t handle, int type, uint64_t flags) {
  return vmm_call(__func__, [&] {
    require(type == 1 && flags == 0, "the type must be 1 and the flags 0");
    const Block& block = *find_handle(handle);
    require(block.header->shareable, "the memory was created without a handle type");
    require(!block.imported, "only the creator may export memory; pass on the descriptor that it sent");
    *descriptor = fcntl(block.descriptor, F_DUPFD_CLOEXEC, 0);
    if (*descriptor < 0) throw kOutOfMemory;
  });
}

EXPORT cuMemImportFromShareableHandle(uint64_t* handle, void* descriptor, int type) {
  return vmm_call(__func__, [&] {
    const auto number = reinterpret_cast<uintptr_t>(descriptor);
    require(type == 1 && number <= INT32_MAX, "the type must be 1, with the descriptor's value and not its address");
    if (!attribute(103)) throw kNotSupported;
    *handle = add_handle(Block::import(fcntl(static_cast<int>(number), F_DUPFD_CLOEXEC, 0)));
  });
}

EXPORT cuMemAddressReserve(Address* address, size_t size, size_t alignment, Address, uint64_t flags) {
  return vmm_call(__func__, [&] {
    require(flags == 0 && std::popcount(alignment) <= 1, "bad flags or alignment");
    check_size(size);
    *address = reserve(size, std::max<uint64_t>(alignment, kGranularity));
    reservations[*address] = size;
    count("reservations");
  });
}

EXPORT cuMemMap(Address address, size_t size, size_t offset, uint64_t handle, uint64_t flags) {
  return vmm_call(__func__, [&] {
    const Range range{address, size};
    require(offset == 0 && flags == 0, "the offset and the flags must be 0");
    check_size(size);
    const auto holds = [&](const auto& entry) { return Range{entry.first, entry.second}.contains(range); };
    require(address % kGranularity == 0 && std::ranges::any_of(reservations, holds), "the range is not reserved");
    require(!has_mappings(range), "the range is already mapped");
    // A peer may have lied about the size, which only this call can tell.
    if (size != find_handle(handle)->header->size) throw kNotSupported;
    map(range, Kind::Vmm, find_handle(handle));
  });
}

EXPORT cuMemSetAccess(Address address, size_t size, const AccessDescription* descriptions, size_t total) {
  return vmm_call(__func__, [&] {
    require(total > 0, "there is no description");
    for (Mapping* mapping : whole_mappings({address, size})) {
      for (size_t i = 0; i < total; ++i) {
        const auto [location_type, ordinal, access] = descriptions[i];
        require(location_type == 1 && (access == kNone || access == kRead || access == kReadWrite), "bad description");
        // The devices are not peers, like most consumer cards.
        if (physical_device(ordinal) != mapping->block->header->device) throw kInvalidDevice;
        mapping->access[physical_device(ordinal)] = access;
      }
    }
  });
}

EXPORT cuMemUnmap(Address address, size_t size) {
  return vmm_call(__func__, [&] {
    for (const Mapping* mapping : whole_mappings({address, size})) unmap(mapping->range.start);
  });
}

EXPORT cuMemAddressFree(Address address, size_t size) {
  return vmm_call(__func__, [&] {
    require(reservations.contains(address) && reservations[address] == size, "not a whole reservation");
    require(!has_mappings({address, size}), "the range is still mapped");
    reservations.erase(address);
    unreserve(address);
    count("reservations", -1);
  });
}

}  // namespace driver
