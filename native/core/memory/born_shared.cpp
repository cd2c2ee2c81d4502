#include "core/memory/born_shared.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <typeinfo>
#include <unordered_map>

#include "core/memory/pool.h"

namespace tensorspan::born_shared {
namespace {

/// A block moves in steps, each given back before the next, so that a fork needs little extra memory.
constexpr size_t kMoveStep = size_t{16} << 20;

class LibraryBlock final : public Block {
 public:
  LibraryBlock(const Pool::Lease& lease, size_t size) : Block(lease.segment(), lease.offset, size), lease_(lease) {}

  ~LibraryBlock() override {
    const bool is_ours = unlist();
    if (has_left_segment && !is_ours) madvise(data(), moved_, MADV_DONTNEED);
    // A range that cannot be mapped again must never be reused: peers would not see what is written there.
    if (is_ours && (!has_left_segment || segment()->remap(offset(), moved_))) release_to_pool(lease_);
  }

  void leave_segment() {
    if (moved_ == lease_.size) return;
    const size_t rest = lease_.size - moved_;
    void* mapping = mmap(nullptr, rest, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) return;
    madvise(mapping, rest, MADV_HUGEPAGE);
    for (auto* next = static_cast<std::byte*>(mapping); moved_ < lease_.size;) {
      const size_t step = std::min(kMoveStep, lease_.size - moved_);
      copy_touched_pages(next, moved_, step);
      if (mremap(next, step, step, MREMAP_MAYMOVE | MREMAP_FIXED, data() + moved_) == MAP_FAILED) {
        munmap(next, lease_.size - moved_);
        return;
      }
      has_left_segment = true;
      segment()->discard(offset() + moved_, step);
      moved_ += step;
      next += step;
    }
  }

  std::atomic<bool> is_private{true};
  std::atomic<bool> is_freed{false};
  std::atomic<bool> has_left_segment{false};

 private:
  /// Reading a hole would fill it, and a large `zeros` is mostly holes.
  void copy_touched_pages(std::byte* target, size_t start, size_t size) const {
    const auto first = static_cast<off_t>(offset() + start);
    const off_t end = first + static_cast<off_t>(size);
    for (off_t at = first; at < end;) {
      const off_t found = lseek(segment()->fd(), at, SEEK_DATA);
      if (found < 0 && errno == ENXIO) return;
      at = std::max(at, found);
      // Asking where the data ends would walk the rest of the segment for each block.
      const off_t length = std::min<off_t>(end - at, Pool::kChunk);
      if (length > 0) std::memcpy(target + (at - first), segment()->base() + at, static_cast<size_t>(length));
      at += Pool::kChunk;
    }
  }

  Pool::Lease lease_;
  size_t moved_ = 0;
};

/// Not process-local: a forked child goes on to free the arrays that it inherited.
struct Table {
  std::mutex mutex;
  std::unordered_map<void*, std::shared_ptr<LibraryBlock>> blocks;
  Birthplace birthplace;
};

Table& table() {
  static auto* const instance = new Table();
  return *instance;
}

LibraryBlock* as_library_block(Block& block) {
  return typeid(block) == typeid(LibraryBlock) ? static_cast<LibraryBlock*>(&block) : nullptr;
}

/// Spares nearly every foreign pointer the lock.
bool could_be_ours(void* pointer) { return pointer != nullptr && reinterpret_cast<uintptr_t>(pointer) % 4096 == 0; }

}  // namespace

void* allocate(size_t size, Fill fill) noexcept {
  // From this size up a lease owns whole pages, which moving it needs.
  if (size < Pool::kChunk || table().birthplace.inherited()) return nullptr;
  try {
    auto block = Block::make<LibraryBlock>(pool().acquire(size, fill), size);
    void* const pointer = block->data();
    const std::lock_guard lock(table().mutex);
    table().blocks.emplace(pointer, std::move(block));
    return pointer;
  } catch (const std::exception&) {
    return nullptr;
  }
}

bool free(void* pointer) noexcept {
  if (!could_be_ours(pointer)) return false;
  std::unique_lock lock(table().mutex);
  const auto entry = table().blocks.extract(pointer);
  lock.unlock();
  if (entry) entry.mapped()->is_freed = true;
  return !entry.empty();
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
  if (ours == nullptr || !ours->is_freed || ours->has_left_segment) return false;
  ours->is_private = false;
  return true;
}

bool has_left_segment(Block& block) {
  const LibraryBlock* ours = as_library_block(block);
  return ours != nullptr && ours->has_left_segment;
}

void before_fork() {
  table().mutex.lock();
  if (table().birthplace.inherited()) return;
  for (const auto& [pointer, block] : table().blocks) block->leave_segment();
}

void after_fork() { table().mutex.unlock(); }

}  // namespace tensorspan::born_shared
