#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "core/cpu/threads.h"
#include "core/tensor/loops.h"

namespace tensorspan {

/// A cursor is a position in nested loops, of which there is at least one. After the last position comes the first
/// again.
class Cursor {
 public:
  Cursor(std::span<const Loop> loops, int64_t position) : loops_(loops) {
    for (size_t i = loops.size(); i-- > 0;) {
      index_[i] = 0;
      if (position == 0) continue;
      index_[i] = position % loops[i].count;
      position /= loops[i].count;
      in_ += index_[i] * loops[i].in_step;
      out_ += index_[i] * loops[i].out_step;
    }
  }

  int64_t in() const { return in_; }
  int64_t out() const { return out_; }
  /// Gives the positions until the innermost loop ends, this one included.
  int64_t left() const { return loops_.back().count - index_[loops_.size() - 1]; }

  /// Moves on by at most `left()`.
  void advance(int64_t by = 1) {
    for (size_t i = loops_.size(); i-- > 0; by = 1) {
      const Loop& loop = loops_[i];
      in_ += by * loop.in_step;
      out_ += by * loop.out_step;
      if ((index_[i] += by) < loop.count) return;
      index_[i] = 0;
      in_ -= loop.count * loop.in_step;
      out_ -= loop.count * loop.out_step;
    }
  }

 private:
  std::span<const Loop> loops_;
  std::array<int64_t, kMaxRank> index_;
  int64_t in_ = 0;
  int64_t out_ = 0;
};

inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// Calls `work(begin, end)` over `count` tasks that each cost as much as reading `cost` elements. The ranges follow
/// the number of threads, so no result may depend on them.
template <typename Work>
void split_tasks(int64_t count, int64_t cost, Work&& work) {
  constexpr int64_t kWorthAThread = 1 << 15;
  // Up to this each thread gets one range, the same as last time, which its own cache may still hold.
  constexpr int64_t kLongest = 1 << 18;
  cost = std::max<int64_t>(cost, 1);
  const int64_t even = divide_up(count, static_cast<int64_t>(thread_count()));
  const int64_t grain = std::clamp(even, divide_up(kWorthAThread, cost), divide_up(kLongest, cost));
  split_work(static_cast<size_t>(count), static_cast<size_t>(grain),
             [&work](size_t begin, size_t end) { work(static_cast<int64_t>(begin), static_cast<int64_t>(end)); });
}

}  // namespace tensorspan
