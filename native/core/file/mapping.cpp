#include "core/file/mapping.h"

#include <sys/mman.h>

#include "core/base/poison.h"
#include "core/base/round.h"
#include "core/memory/pages.h"
#include "core/memory/segment.h"

namespace tensorspan {
namespace {

/// Leaves the rest of the process most of the kernel's mappings, and most of its address space.
constexpr size_t kMaxMappings = 16384;
constexpr size_t kMaxMappedBytes = size_t{1} << 45;

std::atomic<size_t> mapping_count{0};
std::atomic<size_t> mapped_bytes{0};

}  // namespace

std::shared_ptr<Mapping> Mapping::create(const File& file) {
  if (mapping_count >= kMaxMappings || mapped_bytes + file.size() > kMaxMappedBytes) return nullptr;
  // Writable, because JavaScript and PyTorch write whatever the flags say.
  void* base = mmap(nullptr, file.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.fd(), 0);
  if (base == MAP_FAILED) return nullptr;
  poison(static_cast<std::byte*>(base) + file.size(), round_up(file.size(), page_size()) - file.size());
  ++mapping_count;
  mapped_bytes += file.size();
  return std::shared_ptr<Mapping>(new Mapping(static_cast<std::byte*>(base), file.size()));
}

Mapping::~Mapping() {
  const size_t last_page = size_ - size_ % page_size();
  unpoison(base_ + last_page, round_up(size_, page_size()) - last_page);
  munmap(base_, size_);
  --mapping_count;
  mapped_bytes -= size_;
}

bool Mapping::take(uint64_t offset, uint64_t size) {
  if (fork_detector_.inherited()) return false;
  const std::lock_guard lock(mutex_);
  // Ranges are mostly taken in the file's order, which needs no search.
  const bool is_last = taken_.empty() || taken_.rbegin()->first < offset + size;
  const auto after = is_last ? taken_.end() : taken_.lower_bound(offset + size);
  if (after != taken_.begin() && std::prev(after)->second > offset) return false;
  taken_.emplace_hint(after, offset, offset + size);
  return true;
}

void Mapping::give_back(uint64_t offset, uint64_t size, bool may_have_changed) {
  // This frees what was written, and keeps a pass over a large file from counting all of it as resident.
  if (size >= size_t{64} << 10) drop_pages(base_ + offset, base_ + offset + size);
  // The pages at its ends are also its neighbours', so a range that may have changed stays taken.
  if (may_have_changed || fork_detector_.inherited()) return;
  const std::lock_guard lock(mutex_);
  taken_.erase(offset);
}

}  // namespace tensorspan
