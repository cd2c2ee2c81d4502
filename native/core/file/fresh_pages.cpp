#include "core/file/fresh_pages.h"

#include "core/file/local_file.h"
#include "core/memory/snapshot.h"
#include "core/os/page_hints.h"

namespace tensorspan {
namespace {

/// Below this, taking the page faults one by one is as cheap.
constexpr size_t kSmallestPopulated = size_t{128} << 10;

/// Populating pages that are mapped already takes as long as filling them.
bool is_worth_populating(std::span<std::byte> out) {
  return out.size() >= kSmallestPopulated && os::has_unmapped_pages(out);
}

/// False when the caller must read the range itself. That read then explains any failure.
bool try_to_send(const File& file, uint64_t offset, std::span<std::byte> out, const Segment& segment) {
  const auto* local = dynamic_cast<const LocalFile*>(&file);
  return local != nullptr && os::fill_shared_pages(segment.fd(), static_cast<size_t>(out.data() - segment.base()),
                                                   out.size(), local->fd(), offset);
}

}  // namespace

void populate_for_writing(std::span<std::byte> out) {
  if (is_worth_populating(out)) os::prefault(out, false);
}

void read_into_segment(const File& file, uint64_t offset, std::span<std::byte> out, Storage& storage) {
  if (is_worth_populating(out)) {
    // Only a snapshot's segment is known to have no other process filling it.
    const auto* snapshot = dynamic_cast<const Snapshot*>(&storage);
    const bool is_sent = snapshot != nullptr && try_to_send(file, offset, out, *snapshot->pages()->segment());
    os::prefault(out, is_sent);
    if (is_sent) return file.check_unchanged();
  }
  file.read(offset, out, "its data");
}

}  // namespace tensorspan
