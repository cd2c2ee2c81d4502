#include "core/ring/spinner.h"

#include <algorithm>

#include "core/cpu/parallel.h"
#include "core/os/thread.h"

namespace tensorspan {

Spinner::Spinner() : is_useful_(os::core_count() > 1) {}

bool Spinner::spin(const Ring& ring) {
  if (ring.has_input()) return true;
  if (!is_useful_) return false;
  if (skips_left_ > 0) {
    --skips_left_;
    return false;
  }
  const auto deadline = std::chrono::steady_clock::now() + kBudget;
  do {
    for (int i = 0; i < 16; ++i) {
      os::relax();
      if (!ring.has_input()) continue;
      penalty_ = 0;
      return true;
    }
  } while (std::chrono::steady_clock::now() < deadline);
  ++misses_;
  skips_left_ = penalty_;
  penalty_ = std::min(2 * penalty_ + 1, kMaxSkips);
  return false;
}

}  // namespace tensorspan
