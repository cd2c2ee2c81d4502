#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/tensor/tensor.h"

namespace tensorspan {

/// This struct describes one loop of a pass from a strided view to a contiguous result. Steps count elements.
struct Loop {
  int64_t count;
  int64_t in_step;
  int64_t out_step;
};

/// Gives the fewest loops that visit a non-empty view in row-major order, outermost first. There is at least one.
inline std::vector<Loop> plan_loops(std::span<const int64_t> shape, std::span<const int64_t> strides) {
  std::vector<Loop> loops;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    if (!loops.empty() && loops.back().in_step == strides[i] * shape[i]) {
      loops.back() = {loops.back().count * shape[i], strides[i], 0};
    } else {
      loops.push_back({shape[i], strides[i], 0});
    }
  }
  if (loops.empty()) loops.push_back({1, 1, 0});
  int64_t step = 1;
  for (size_t i = loops.size(); i-- > 0;) {
    loops[i].out_step = step;
    step *= loops[i].count;
  }
  return loops;
}

/// Removes and returns the innermost loop.
inline Loop take_last(std::vector<Loop>& loops) {
  const Loop last = loops.back();
  loops.pop_back();
  return last;
}

/// Calls `body(in, out)` with the element offsets of every iteration; once when there are no loops.
template <typename Body>
void run_loops(std::span<const Loop> loops, Body&& body) {
  std::array<int64_t, kMaxRank> index{};
  int64_t in = 0;
  int64_t out = 0;
  for (;;) {
    body(in, out);
    for (size_t i = loops.size();;) {
      if (i-- == 0) return;
      const Loop& loop = loops[i];
      in += loop.in_step;
      out += loop.out_step;
      if (++index[i] < loop.count) break;
      index[i] = 0;
      in -= loop.in_step * loop.count;
      out -= loop.out_step * loop.count;
    }
  }
}

}  // namespace tensorspan
