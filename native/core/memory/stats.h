#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorspan {

struct MemoryStats {
  /// Bytes of shared blocks and snapshots that this process keeps alive: its own, and those it holds of its peers.
  uint64_t live_bytes;
  /// Bytes that this process's pools keep resident for reuse.
  uint64_t pooled_bytes;
  /// Segments mapped now, and segments that this process has ever created.
  uint64_t segments;
  uint64_t segments_created;
  uint64_t copies;
  uint64_t copied_bytes;
};

/// All three are thread-safe and speak of the whole process.
MemoryStats memory_stats();
uint64_t live_bytes();
/// Records one byte-for-byte copy of tensor data. An empty copy is not counted.
void count_copy(size_t bytes);

}  // namespace tensorspan
