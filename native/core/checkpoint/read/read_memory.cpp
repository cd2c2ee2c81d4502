#include "core/checkpoint/read/read_memory.h"

#include <algorithm>

#include "core/memory/recycled.h"
#include "core/memory/snapshot.h"
#include "core/os/memory_use.h"

namespace tensorspan {
namespace {

/// Finding the available memory reads a dozen files, which would show in the time of a smaller read than this.
constexpr uint64_t kSmallestCheckedRead = uint64_t{32} << 20;

void check_room_for(const std::string& path, uint64_t size) {
  if (size < kSmallestCheckedRead || size <= os::available_memory()) return;
  free_recycled();
  snapshot_pool().trim(0);
  pool().trim(0);
  const uint64_t available = os::available_memory();
  if (size <= available) return;
  fail(Code::OutOfMemory, "Cannot load ", path, ": that takes ", size, " bytes of memory, and ", available,
       " are available. Use open() to read fewer tensors at a time, or map the file with `mmap: true` (in Python, ",
       "`mmap=True`).");
}

}  // namespace

std::vector<StoragePtr> allocate_for_read(const std::string& path, std::span<const size_t> sizes, ReadMemory memory) {
  uint64_t total = 0;
  for (const size_t size : sizes) total += std::min<uint64_t>(size, UINT64_MAX - total);
  check_room_for(path, total);
  if (memory == ReadMemory::Snapshot) return allocate_snapshots(sizes);
  std::vector<StoragePtr> storages;
  storages.reserve(sizes.size());
  for (const size_t size : sizes) {
    storages.push_back(memory == ReadMemory::Shared ? allocate(size) : allocate_recycled(size));
  }
  return storages;
}

}  // namespace tensorspan
