#include "core/ring/early_waker.h"

#include <utility>

namespace tensorspan {

void EarlyWaker::expect_frame(Ring& ring) {
  if (skips_left_ > 0) {
    --skips_left_;
  } else if (ring.is_reader_asleep()) {
    ring.wake_reader();
    has_woken_ = true;
  }
}

void EarlyWaker::note_frame(const Ring& ring) {
  if (std::exchange(has_woken_, false) && ring.is_reader_asleep()) skips_left_ = kSkips;
}

}  // namespace tensorspan
