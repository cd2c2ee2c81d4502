#include "core/memory/stats.h"

#include "core/memory/counters.h"
#include "core/memory/pool.h"
#include "core/memory/snapshot.h"

namespace tensorspan {

MemoryStats memory_stats() {
  const Counters& now = counters();
  const uint64_t unmapped = now.segments_unmapped;
  return {
      .live_bytes = now.live_bytes,
      .pooled_bytes = pool().pooled_bytes() + snapshot_pool().pooled_bytes(),
      .segments = now.segments_mapped - unmapped,
      .segments_created = now.segments_created,
      .copies = now.copies,
      .copied_bytes = now.copied_bytes,
  };
}

uint64_t live_bytes() { return counters().live_bytes; }

void count_copy(size_t bytes) {
  if (bytes == 0) return;
  ++counters().copies;
  counters().copied_bytes += bytes;
}

}  // namespace tensorspan
