#include "core/compute/reduce/plan.h"

#include <cstdlib>

#include "core/compute/reduce/cursor.h"

namespace tensorspan {
namespace {

/// A shorter loop does not fill a vector.
constexpr int64_t kShortLoop = 16;
constexpr int64_t kSmallestTask = 1 << 15;
constexpr int64_t kEnoughTasks = 64;

/// A broadcast dim counts as the farthest apart, so that it never becomes the innermost loop needlessly.
uint64_t distance(const Loop& loop) { return static_cast<uint64_t>(std::abs(loop.in_step)) - 1; }

void sort_by_memory(std::vector<Loop>& loops) {
  for (auto next = loops.begin(); next != loops.end(); ++next) {
    for (auto at = next; at != loops.begin() && distance(at[-1]) < distance(*at); --at) std::iter_swap(at - 1, at);
  }
}

void join_neighbours(std::vector<Loop>& loops) {
  if (loops.empty()) loops.push_back({1, 0, 0});
  for (size_t i = loops.size() - 1; i > 0; --i) {
    const Loop inner = loops[i];
    Loop& outer = loops[i - 1];
    if (outer.in_step != inner.in_step * inner.count || outer.out_step != inner.out_step * inner.count) continue;
    outer = {outer.count * inner.count, inner.in_step, inner.out_step};
    loops.erase(loops.begin() + static_cast<ptrdiff_t>(i));
  }
}

}  // namespace

ReductionPlan plan_reduction(const Tensor& source, DimSet dims, bool keeps_order, int64_t widest_tile) {
  ReductionPlan plan;
  for (size_t dim = source.rank(); dim-- > 0;) {
    const int64_t count = source.shape()[dim];
    if (count == 1) continue;
    std::vector<Loop>& loops = dims[dim] ? plan.reduced : plan.kept;
    loops.insert(loops.begin(), {count, source.strides()[dim], dims[dim] ? 0 : plan.outputs});
    (dims[dim] ? plan.length : plan.outputs) *= count;
  }
  sort_by_memory(plan.kept);
  if (!keeps_order) sort_by_memory(plan.reduced);
  join_neighbours(plan.kept);
  join_neighbours(plan.reduced);

  const Loop kept = plan.kept.back();
  const Loop reduced = plan.reduced.back();
  const bool has_short_loop = std::min(kept.count, reduced.count) < kShortLoop;
  plan.is_across = has_short_loop ? kept.count > reduced.count : distance(kept) < distance(reduced);
  plan.units = plan.outputs;
  if (plan.is_across) {
    plan.columns = take_last(plan.kept);
    if (plan.kept.empty()) plan.kept.push_back({1, 0, 0});
    plan.tile_width = std::min(kept.count, widest_tile);
    plan.units = plan.outputs / kept.count * divide_up(kept.count, plan.tile_width);
  }
  const int64_t share = divide_up(plan.length, divide_up(kEnoughTasks, plan.units));
  const int64_t shortest = std::max(share, kSmallestTask / plan.tile_width);
  plan.chunk_length = std::min(plan.length, divide_up(shortest, kRowsInBlock) * kRowsInBlock);
  plan.chunks = divide_up(plan.length, plan.chunk_length);
  return plan;
}

}  // namespace tensorspan
