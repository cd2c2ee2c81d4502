// cuMemAlloc's memory, its legacy IPC, and questions about pointers.
#include <algorithm>
#include <cstring>

#include "memory.h"

namespace driver {
namespace {

Address place(std::shared_ptr<Block> block, Kind kind) {
  const uint64_t size = block->header->size;
  Mapping& mapping = map({reserve(size, kPage), size}, kind, std::move(block));
  mapping.access[current_device()] = kReadWrite;
  return mapping.range.start;
}

Mapping& placed_at(Address start, Kind kind) {
  Mapping* mapping = mapping_at(start);
  require(mapping && mapping->range.start == start && mapping->kind == kind, "not the start of such an allocation");
  require(mapping->access[current_device()], "the memory belongs to another context", kInvalidContext);
  return *mapping;
}

void remove(Address start) {
  unmap(start);
  unreserve(start);
}

}  // namespace

EXPORT cuMemAlloc_v2(Address* address, size_t size) {
  return call(__func__, Needs::Context, [&] {
    require(size > 0, "the size is 0");
    *address = place(Block::create(current_device(), size), Kind::Allocated);
  });
}

EXPORT cuMemFree_v2(Address address) {
  return call(__func__, Needs::Context, [&] {
    placed_at(address, Kind::Allocated).block->withdraw();
    remove(address);
  });
}

EXPORT cuMemGetInfo_v2(size_t* free, size_t* total) {
  return call(__func__, Needs::Context, [&] {
    *total = settings().memory;
    *free = *total - std::min<size_t>(*total, contexts[current_device()].used_bytes);
  });
}

EXPORT cuMemGetAddressRange_v2(Address* base, size_t* size, Address address) {
  return call(__func__, Needs::Context, [&] {
    const Mapping* mapping = mapping_at(address);
    if (!mapping) throw kNotFound;
    if (base) *base = mapping->range.start;
    if (size) *size = mapping->range.size;
  });
}

EXPORT cuPointerGetAttribute(void* value, int which, Address address) {
  return call(__func__, Needs::Init, [&] {
    const auto put = [&](auto answer) { std::memcpy(value, &answer, sizeof answer); };
    const Mapping* mapping = mapping_at(address);
    if (!mapping && !is_pinned(address)) throw kInvalidValue;
    switch (which) {
      case 2:
        return put(mapping ? 2 : 1);
      case 7:
        return put(mapping ? mapping->id : uint64_t{0});
      case 8:
        return put(0);
      case 9:
        return put(mapping ? ordinal_of(mapping->block->header->device) : 0);
      case 10:
        return put(int{mapping && mapping->kind == Kind::Allocated});
      case 14:
        return put(uint64_t{mapping && mapping->block->header->shareable});
      default:
        require(false, "the test driver does not know this attribute");
    }
  });
}

EXPORT cuIpcGetMemHandle(IpcHandle* handle, Address address) {
  return call(__func__, Needs::Context, [&] {
    // Trying is a fair way to learn that memory cannot be exported.
    if (const Mapping* mapping = mapping_at(address); mapping && mapping->kind != Kind::Allocated) throw kInvalidValue;
    *handle = placed_at(address, Kind::Allocated).block->export_ipc();
  });
}

EXPORT cuIpcOpenMemHandle_v2(Address* address, IpcHandle handle, unsigned flags) {
  return call(__func__, Needs::Context, [&] {
    require(flags == 1, "the flags must be 1");
    const auto block = Block::import_ipc(handle);
    require(block->header->device == current_device(), "the memory is on another device", kInvalidContext);
    for (auto& [start, mapping] : mappings) {
      if (mapping.kind != Kind::Ipc || mapping.block->header->id != handle.id) continue;
      if (mapping.exporter != handle.pid) continue;
      ++mapping.opens;
      *address = start;
      return;
    }
    *address = place(block, Kind::Ipc);
    mappings[*address].exporter = handle.pid;
  });
}

EXPORT cuIpcCloseMemHandle(Address address) {
  return call(__func__, Needs::Context, [&] {
    if (--placed_at(address, Kind::Ipc).opens == 0) remove(address);
  });
}

}  // namespace driver
