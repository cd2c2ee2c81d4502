#include "core/file/fresh_pages.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <array>
#include <mutex>

#include "core/memory/snapshot.h"

namespace tensorspan {
namespace {

/// Below this, taking the page faults one by one is as cheap.
constexpr size_t kSmallestPopulated = size_t{128} << 10;

/// A segment's descriptor has one position, and the kernel lets one thread write to it at a time.
struct SegmentWriters {
  std::array<std::mutex, 64> by_descriptor;
};

long page_faults() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt;
}

/// Asks the pages at both ends, since populating pages that are mapped already takes as long as filling them.
bool is_worth_populating(std::span<std::byte> out) {
  if (out.size() < kSmallestPopulated) return false;
  const long before = page_faults();
  *static_cast<volatile std::byte*>(&out.front()) = {};
  *static_cast<volatile std::byte*>(&out.back()) = {};
  return page_faults() != before;
}

void map_pages([[maybe_unused]] std::span<std::byte> bytes, [[maybe_unused]] bool are_filled) {
#ifdef MADV_POPULATE_WRITE
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % page_size();
  // Reading maps many pages in each fault, but only those that exist.
  madvise(bytes.data() - lead, lead + bytes.size(), are_filled ? MADV_POPULATE_READ : MADV_POPULATE_WRITE);
#endif
}

/// Has the kernel copy from file to file, which neither clears new pages nor faults on them. False when another thread
/// is doing so with this segment, and after any failure, which an ordinary read then explains.
bool try_to_send(const File& file, uint64_t offset, std::span<std::byte> out, const Segment& segment) {
  auto& mutexes = process_local<SegmentWriters>().by_descriptor;
  const std::unique_lock lock(mutexes[static_cast<size_t>(segment.fd()) % mutexes.size()], std::try_to_lock);
  if (!lock || lseek(segment.fd(), out.data() - segment.base(), SEEK_SET) < 0) return false;
  auto from = static_cast<off_t>(offset);
  return sendfile(segment.fd(), file.fd(), &from, out.size()) == std::ssize(out);
}

}  // namespace

void populate_for_writing(std::span<std::byte> out) {
  if (is_worth_populating(out)) map_pages(out, false);
}

void read_into_segment(const File& file, uint64_t offset, std::span<std::byte> out, Storage& storage) {
  if (is_worth_populating(out)) {
    // Only a snapshot's segment is known to have no other process moving its position.
    const auto* snapshot = dynamic_cast<const Snapshot*>(&storage);
    const bool is_sent = snapshot != nullptr && try_to_send(file, offset, out, *snapshot->pages()->segment());
    map_pages(out, is_sent);
    if (is_sent) return file.check_unchanged();
  }
  file.read(offset, out, "its data");
}

}  // namespace tensorspan
