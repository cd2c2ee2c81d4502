#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "core/os/pipe.h"

namespace tensorspan {

/// Stands in for src/process/ending.ts when a thread is terminated, and so runs no more JavaScript: it forwards an
/// ending worker's output, and names what a kill cuts short.
class Termination {
 public:
  using Clock = std::chrono::steady_clock;

  /// One of the worker's pipes, and the stream that gets its bytes. With no target they are dropped.
  struct Output {
    std::shared_ptr<os::Pipe> pipe;
    std::optional<os::StandardStream> target;
  };

  /// `notice` is followed by what the worker last reported as unfinished, or by `unknown_work` if it reported nothing.
  Termination(double limit_ms, std::string notice, std::string unknown_work, Output out, Output err);

  /// Whether the worker, which was asked to end at `start`, has used up its time.
  bool is_overdue(Clock::time_point start) const;
  /// Forwards what the worker has written. It waits for a slow reader only until the worker is overdue.
  void forward_output(Clock::time_point start) const;
  /// Writes the notice to this process's stderr, unless the notice is empty.
  void announce_kill(const std::string& unfinished) const;

 private:
  double limit_ms_;
  std::string notice_;
  std::string unknown_work_;
  Output outputs_[2];
};

}  // namespace tensorspan
