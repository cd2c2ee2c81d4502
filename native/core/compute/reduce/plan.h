#pragma once

#include <bitset>
#include <vector>

#include "core/tensor/loops.h"

namespace tensorspan {

using DimSet = std::bitset<kMaxRank>;

/// A plan says how a reduction walks a tensor that has elements. It follows from the shape and strides alone, and so
/// does the order in which floats are added.
///
/// A task folds one chunk of the reduced positions for one unit: a single output, or when `is_across` a tile of
/// neighbouring outputs. Each chunk has a set of results to itself.
struct ReductionPlan {
  /// These lists have the outermost loop first, and neither is empty. When `is_across`, `kept` lacks the loop that is
  /// `columns`.
  std::vector<Loop> kept;
  std::vector<Loop> reduced;
  /// This says whether vectors run over outputs, and not over the values of one output.
  bool is_across = false;
  Loop columns{1, 0, 0};
  int64_t tile_width = 1;

  int64_t outputs = 1;
  /// This counts the values for each output.
  int64_t length = 1;
  int64_t units = 1;
  int64_t chunks = 1;
  int64_t chunk_length = 1;
};

/// Across, this many rows are folded in the type of the values before they join the wider total.
inline constexpr int64_t kRowsInBlock = 128;

/// With `keeps_order`, reduced positions are visited in row-major order, and otherwise in that of memory.
ReductionPlan plan_reduction(const Tensor& source, DimSet dims, bool keeps_order, int64_t widest_tile);

}  // namespace tensorspan
