#pragma once

#include <atomic>
#include <cstdint>

#include "core/base/process_local.h"

namespace tensorspan {

/// What `memory_stats` reports, kept up by the code that changes each figure.
struct Counters {
  std::atomic<uint64_t> live_bytes{0};
  std::atomic<uint64_t> segments_mapped{0};
  std::atomic<uint64_t> segments_unmapped{0};
  std::atomic<uint64_t> segments_created{0};
  std::atomic<uint64_t> files_closed{0};
  std::atomic<uint64_t> copies{0};
  std::atomic<uint64_t> copied_bytes{0};
};

inline Counters& counters() { return process_local<Counters>(); }

}  // namespace tensorspan
