#include "core/ring/spinner.h"

#include <algorithm>
#include <utility>

#include "core/cpu/parallel.h"
#include "core/os/thread.h"

namespace tensorspan {
namespace {

bool watch(const Ring& ring, std::chrono::steady_clock::time_point deadline) {
  do {
    for (int i = 0; i < 16; ++i) {
      os::relax();
      if (ring.has_input()) return true;
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

Spinner::Spinner(Ring::Side side)
    : is_useful_(os::core_count() > 1), longest_budget_(side == Ring::Side::Host ? kBudgetAfterLull : kBudget) {}

bool Spinner::spin(const Ring& ring) {
  if (ring.has_input()) return true;
  if (!is_useful_) return false;
  const auto start = std::chrono::steady_clock::now();
  const std::chrono::nanoseconds lull = start - std::exchange(previous_wait_, start);
  if (skips_left_ > 0) {
    --skips_left_;
    return false;
  }
  if (watch(ring, start + std::clamp<std::chrono::nanoseconds>(lull / 8, kBudget, longest_budget_))) {
    penalty_ = 0;
    return true;
  }
  ++misses_;
  skips_left_ = penalty_;
  penalty_ = std::min(2 * penalty_ + 1, kMaxSkips);
  return false;
}

void Spinner::spin_after_waking(const Ring& ring) const {
  if (is_useful_ && !ring.has_input()) watch(ring, std::chrono::steady_clock::now() + kBudgetAfterLull);
}

}  // namespace tensorspan
