#include "core/memory/born_shared.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <typeinfo>
#include <unordered_map>

#include "core/memory/pool.h"
#include "core/memory/private.h"
#include "core/memory/result_sizes.h"
#include "core/os/page_hints.h"

namespace tensorspan::born_shared {
namespace {

class LibraryBlock final : public Block {
 public:
  LibraryBlock(const Pool::Lease& lease, size_t size) : Block(lease.segment(), lease.offset, size), lease_(lease) {}

  ~LibraryBlock() override {
    if (unlist()) {
      release_to_pool(lease_);
    } else if (is_private) {
      // These pages are the forked child's own copy.
      os::drop_pages({data(), lease_.size});
    }
  }

  /// The whole pages that it owns.
  size_t mapped_size() const { return lease_.size; }

  bool copy_to(std::byte* target) const {
    return os::copy_shared_pages(segment()->fd(), offset(), {data(), lease_.size}, target);
  }

  std::atomic<bool> is_private{true};
  std::atomic<bool> is_freed{false};

 private:
  Pool::Lease lease_;
};

/// The blocks that the libraries hold. The table is not process-local, since a forked child goes on to free the arrays
/// that it inherited.
struct Table {
  std::mutex mutex;
  std::unordered_map<void*, std::shared_ptr<LibraryBlock>> blocks;
  std::atomic<size_t> bytes{0};
  ForkDetector fork_detector;
  /// During a fork: the blocks' pages one after another, or the `errno` of the failure to copy them.
  std::span<std::byte> copies;
  int copy_error = 0;
};

Table& table() {
  static auto* const instance = new Table();
  return *instance;
}

LibraryBlock* as_library_block(Block& block) {
  return typeid(block) == typeid(LibraryBlock) ? static_cast<LibraryBlock*>(&block) : nullptr;
}

/// Our blocks start at a page, so nearly every other pointer is told apart without the lock.
bool could_be_ours(void* pointer) { return pointer != nullptr && reinterpret_cast<uintptr_t>(pointer) % 4096 == 0; }

bool copy_blocks(Table& all) {
  size_t total = 0;
  for (const auto& [pointer, block] : all.blocks) total += block->mapped_size();
  std::byte* const mapping = os::map_private_pages(total);
  if (mapping == nullptr) return false;
  all.copies = {mapping, total};
  os::prefer_huge_pages(all.copies);
  std::byte* next = all.copies.data();
  for (const auto& [pointer, block] : all.blocks) {
    if (!block->copy_to(next)) return false;
    next += block->mapped_size();
  }
  return true;
}

[[noreturn]] void end_child(int error) {
  std::fprintf(
      stderr,
      "tensorspan: a forked child is exiting, because it cannot have its own copy of its parent's arrays (%s). "
      "Free some memory, or start the worker with sharedAllocator: false.\n",
      std::strerror(error));
  std::_Exit(1);
}

void* take_from_pool(size_t size, bool (*admit)(size_t)) noexcept {
  // From this size up a lease owns whole pages, which a forked child needs to replace it.
  if (size < Pool::kChunk || size > kMaxBytes || table().fork_detector.inherited()) return nullptr;
  if (table().bytes.fetch_add(size) + size <= kMaxBytes && admit(size)) {
    try {
      auto block = Block::make<LibraryBlock>(pool().acquire(size, Fill::None), size);
      void* const pointer = block->data();
      const std::lock_guard lock(table().mutex);
      table().blocks.emplace(pointer, std::move(block));
      return pointer;
    } catch (const std::exception&) {
      // The library's own allocator reports a lack of memory in the library's way.
    }
  }
  table().bytes -= size;
  return nullptr;
}

class ArrivalStorage final : public Storage {
 public:
  ArrivalStorage(void* pointer, size_t size) : Storage(static_cast<std::byte*>(pointer), size) {}
  ~ArrivalStorage() override { born_shared::free(data()); }
};

}  // namespace

void* allocate(size_t size) noexcept { return take_from_pool(size, result_sizes::admit); }

StoragePtr allocate_for_arrival(size_t size) {
  void* const pointer = take_from_pool(size, [](size_t) { return true; });
  return pointer != nullptr ? std::make_shared<ArrivalStorage>(pointer, size) : allocate_private(size);
}

bool free(void* pointer) noexcept {
  if (!could_be_ours(pointer)) return false;
  std::unique_lock lock(table().mutex);
  const auto entry = table().blocks.extract(pointer);
  lock.unlock();
  if (!entry) return false;
  const size_t size = entry.mapped()->size();
  entry.mapped()->is_freed = true;
  table().bytes -= size;
  result_sizes::readmit(size);
  if (result_sizes::SendObserver* observer = result_sizes::SendObserver::current()) observer->note_freed(pointer, size);
  return true;
}

size_t size_of(void* pointer) noexcept {
  if (!could_be_ours(pointer)) return 0;
  const std::lock_guard lock(table().mutex);
  const auto entry = table().blocks.find(pointer);
  return entry == table().blocks.end() ? 0 : entry->second->size();
}

bool is_private(Block& block) {
  const LibraryBlock* ours = as_library_block(block);
  return ours != nullptr && ours->is_private;
}

bool hand_over(Block& block) {
  LibraryBlock* ours = as_library_block(block);
  if (ours == nullptr || !ours->is_freed) return false;
  ours->is_private = false;
  return true;
}

void before_fork() {
  Table& all = table();
  all.mutex.lock();
  // A forked child's blocks are ordinary memory already.
  const bool has_copies = all.fork_detector.inherited() || all.blocks.empty() || copy_blocks(all);
  all.copy_error = has_copies ? 0 : errno;
}

void after_fork_in_parent() {
  Table& all = table();
  if (const auto copies = std::exchange(all.copies, {}); !copies.empty()) os::unmap(copies);
  all.mutex.unlock();
}

void after_fork_in_child() {
  Table& all = table();
  if (all.copy_error != 0) end_child(all.copy_error);
  if (std::byte* next = std::exchange(all.copies, {}).data()) {
    for (const auto& [pointer, block] : all.blocks) {
      const size_t size = block->mapped_size();
      if (!os::move_pages({next, size}, block->data())) end_child(errno);
      next += size;
    }
  }
  all.mutex.unlock();
}

void resume_in_child() {
  if (table().blocks.empty()) table().fork_detector = {};
}

}  // namespace tensorspan::born_shared
