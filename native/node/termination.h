#pragma once

#include <chrono>
#include <string>

#include "core/os/descriptor.h"

namespace tensorspan {

/// Stands in for src/process/ending.ts when a thread is terminated, and so runs no more JavaScript: it forwards an
/// ending worker's output, and names what a kill cuts short.
class Termination {
 public:
  using Clock = std::chrono::steady_clock;

  /// One of the worker's pipes, and the descriptor that gets its bytes, or -1 to drop them.
  struct Output {
    Descriptor pipe;
    int target;
  };

  /// The pipes do not block. `notice` is followed by the last line of `report`, or by `unknown_work` if it has none.
  Termination(double limit_ms, std::string notice, std::string unknown_work, Output out, Output err, Descriptor report);

  /// Whether the worker, which was asked to end at `start`, has used up its time.
  bool is_overdue(Clock::time_point start) const;
  /// Forwards what the worker has written. It waits for a slow reader only until the worker is overdue.
  void forward(Clock::time_point start);
  /// Writes the notice to this process's stderr.
  void announce_kill() const;

 private:
  double limit_ms_;
  std::string notice_;
  std::string unfinished_;
  Output outputs_[2];
  Descriptor report_;
};

}  // namespace tensorspan
