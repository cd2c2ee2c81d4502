#pragma once

#include "core/ring/ring.h"

namespace tensorspan {

/// Wakes a sleeping peer before its frame has been made, so that the waking and the making overlap. The peer then spins
/// until the frame comes. That is a loss where both have one core, or where the peer does not spin, and either shows as
/// a peer that is asleep again when the frame is ready. It is for the thread that sends.
class EarlyWaker {
 public:
  /// How many frames go without an early wake after one that was wasted.
  static constexpr unsigned kSkips = 63;

  /// Call this when a frame is about to be made.
  void expect_frame(Ring& ring);
  /// Call this just before any frame is sent.
  void note_frame(const Ring& ring);

 private:
  bool has_woken_ = false;
  unsigned skips_left_ = 0;
};

}  // namespace tensorspan
