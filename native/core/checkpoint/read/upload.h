#pragma once

#include <deque>

#include "core/checkpoint/read/part_reader.h"

namespace tensorspan {

/// Runs `work`, and names the entry of the reader at that position in the message fragment that it throws.
using Explain = std::function<void(size_t reader, const std::function<void()>& work)>;

/// Fills the device memory of `readers`. Several threads read, decode and verify, each into a ring of pinned buffers,
/// while the device fetches the buffers before. No copy is pending when it returns or throws.
void upload_parts(std::deque<PartReader>& readers, const ReadOptions& options, size_t most_threads,
                  const Explain& explain);

}  // namespace tensorspan
