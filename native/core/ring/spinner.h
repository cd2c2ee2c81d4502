#pragma once

#include <chrono>

#include "core/ring/ring.h"

namespace tensorspan {

/// Waits for a ring's input by watching it, which is ten times faster than sleeping and being woken, and a waste of a
/// core when nothing comes. So each miss in a row doubles the number of waits that go straight to sleep. That covers
/// long calls, whose threads need the core, and a busy machine, where the peer is not running. One thread at a
/// time may use a spinner.
class Spinner {
 public:
  /// A spin must outlast the waking of a sleeping peer, or two sides that both sleep would never spin again.
  static constexpr std::chrono::microseconds kBudget{50};
  /// After a lull the worker's core must leave its own sleep, and fill its caches again. So the host's spin may then
  /// last this long, though for no more than an eighth of the time since its previous wait began.
  static constexpr std::chrono::microseconds kBudgetAfterLull{250};
  static constexpr unsigned kMaxSkips = 127;

  explicit Spinner(Ring::Side side);

  /// Returns whether `ring` has input.
  bool spin(const Ring& ring);
  /// Waits briefly for the frame that a wake signal has announced. See `EarlyWaker`.
  void spin_after_waking(const Ring& ring) const;

  /// How many spins have used their whole budget for nothing.
  uint64_t misses() const { return misses_; }

 private:
  /// With one core, the peer cannot answer until this side stops.
  bool is_useful_;
  std::chrono::nanoseconds longest_budget_;
  std::chrono::steady_clock::time_point previous_wait_;
  unsigned penalty_ = 0;
  unsigned skips_left_ = 0;
  uint64_t misses_ = 0;
};

}  // namespace tensorspan
