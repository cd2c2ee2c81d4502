#pragma once

#include <atomic>
#include <cstdint>

#include "core/base/error.h"

namespace tensorspan {

/// The progress of a long operation, which another thread may watch and cancel.
struct Task {
  std::atomic<uint64_t> done_bytes{0};
  /// Grows while the operation finds out how much there is to do.
  std::atomic<uint64_t> total_bytes{0};
  std::atomic<bool> is_cancelled{false};
  /// For a step whose bytes are not to be counted: the task whose cancelling ends this one too.
  Task* parent = nullptr;

  /// Call it every few megabytes at least. Throws `Code::Aborted` once cancelled.
  void advance(uint64_t bytes = 0) {
    if (is_cancelled.load(std::memory_order_relaxed)) fail(Code::Aborted, "The operation was aborted.");
    if (parent != nullptr) parent->advance();
    done_bytes.fetch_add(bytes, std::memory_order_relaxed);
  }
};

}  // namespace tensorspan
