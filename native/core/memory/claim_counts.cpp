#include "core/memory/claim_counts.h"

#include <algorithm>
#include <atomic>
#include <span>

#include "core/base/round.h"
#include "core/memory/segment.h"
#include "core/os/features.h"

namespace tensorspan {
namespace {

using ClaimCount = std::atomic<uint32_t>;
static_assert(ClaimCount::is_always_lock_free);

constexpr size_t kBytesPerClaimCount = size_t{64} << 10;

std::span<ClaimCount> counts_of(const Segment& segment, size_t offset, size_t size) {
  if (!segment.has_claim_table()) return {};
  auto* const table = reinterpret_cast<ClaimCount*>(segment.base() + claim_table_begin(segment.size()));
  return {table + offset / kBytesPerClaimCount,
          table + round_up(offset + size, kBytesPerClaimCount) / kBytesPerClaimCount};
}

}  // namespace

size_t claim_table_begin(size_t size) {
  return os::has(os::Feature::RangeLocks) ? size : round_up(size, kBytesPerClaimCount);
}

size_t claim_table_end(size_t size) {
  if (os::has(os::Feature::RangeLocks)) return size;
  const size_t begin = claim_table_begin(size);
  return begin + round_up(begin / kBytesPerClaimCount * sizeof(ClaimCount), os::page_size());
}

void raise_claim_count(const Segment& segment, size_t offset, size_t size) {
  for (ClaimCount& count : counts_of(segment, offset, size)) ++count;
}

void lower_claim_count(const Segment& segment, size_t offset, size_t size) {
  for (ClaimCount& count : counts_of(segment, offset, size)) --count;
}

bool has_claim_count(const Segment& segment, size_t offset, size_t size) {
  return std::ranges::any_of(counts_of(segment, offset, size), [](const ClaimCount& count) { return count != 0; });
}

}  // namespace tensorspan
