#include "core/file/mapping.h"

#include "core/base/poison.h"
#include "core/base/round.h"
#include "core/os/pages.h"

namespace tensorspan {
namespace {

/// Leaves the rest of the process most of the kernel's mappings, and most of its address space.
constexpr size_t kMaxMappings = 16384;
constexpr size_t kMaxMappedBytes = size_t{1} << 45;

std::atomic<size_t> mapping_count{0};
std::atomic<size_t> mapped_bytes{0};

}  // namespace

std::shared_ptr<Mapping> Mapping::create(const LocalFile& file) {
  if (mapping_count >= kMaxMappings || mapped_bytes + file.size() > kMaxMappedBytes) return nullptr;
  // The mapping is writable, because JavaScript and PyTorch write whatever the flags say.
  std::byte* const base = os::map_file(file.fd(), 0, file.size(), os::Writes::CopyOnWrite);
  if (base == nullptr) return nullptr;
  poison(base + file.size(), round_up(file.size(), os::page_size()) - file.size());
  ++mapping_count;
  mapped_bytes += file.size();
  return std::shared_ptr<Mapping>(new Mapping(base, file.size()));
}

Mapping::~Mapping() {
  const size_t last_page = size_ - size_ % os::page_size();
  unpoison(base_ + last_page, round_up(size_, os::page_size()) - last_page);
  os::unmap({base_, size_});
  --mapping_count;
  mapped_bytes -= size_;
}

bool Mapping::take(uint64_t offset, uint64_t size) {
  if (fork_detector_.inherited()) return false;
  const std::lock_guard lock(mutex_);
  // Ranges are mostly taken in the file's order, which needs no search.
  const bool is_last = taken_.empty() || taken_.rbegin()->first < offset + size;
  const auto after = is_last ? taken_.end() : taken_.lower_bound(offset + size);
  const auto before = after == taken_.begin() ? taken_.end() : std::prev(after);
  if (before != taken_.end() && before->second > offset) return false;
  if (before != taken_.end() && before->second == offset) {
    before->second = offset + size;
  } else {
    taken_.emplace_hint(after, offset, offset + size);
  }
  return true;
}

void Mapping::give_back(uint64_t offset, uint64_t size, bool may_have_changed) {
  // This frees what was written, and keeps a pass over a large file from counting all of it as resident.
  if (size >= size_t{64} << 10) os::drop_pages({base_ + offset, size});
  // The pages at the range's ends are also its neighbours', so a range that may have changed stays taken.
  if (may_have_changed || fork_detector_.inherited()) return;
  const std::lock_guard lock(mutex_);
  const auto run = std::prev(taken_.upper_bound(offset));
  if (offset + size < run->second) taken_.emplace_hint(std::next(run), offset + size, run->second);
  if (run->first == offset) {
    taken_.erase(run);
  } else {
    run->second = offset;
  }
}

}  // namespace tensorspan
