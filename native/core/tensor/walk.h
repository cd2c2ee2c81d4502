#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "core/tensor/tensor.h"

namespace tensorspan {

/// Visits `N` views of one non-empty shape together, in row-major order and in as few runs as their strides allow.
/// Any range of positions can be visited alone, so threads can share one walk. Offsets and steps count elements.
template <size_t N>
class Walk {
 public:
  using Offsets = std::array<int64_t, N>;

  Walk(std::span<const int64_t> shape, const std::array<std::span<const int64_t>, N>& strides) {
    for (size_t i = shape.size(); i-- > 0;) {
      if (shape[i] == 1) continue;
      Dim dim{shape[i], {}};
      bool joins = !dims_.empty();
      for (size_t view = 0; view < N; ++view) {
        dim.steps[view] = strides[view][i];
        joins = joins && dim.steps[view] == dims_.back().steps[view] * dims_.back().count;
      }
      if (joins) {
        dims_.back().count *= dim.count;
      } else {
        dims_.push_back(dim);
      }
    }
    if (dims_.empty()) dims_.push_back({1, {}});
  }

  /// These give the length of a whole run, and each view's step within it.
  int64_t run_length() const { return dims_[0].count; }
  const Offsets& steps() const { return dims_[0].steps; }

  /// Gives each view's offset at a position.
  Offsets offsets_at(int64_t position) const {
    Offsets offsets{};
    const size_t outermost = dims_.size() - 1;
    for (size_t i = 0; i < outermost; ++i) {
      move(offsets, i, position % dims_[i].count);
      position /= dims_[i].count;
    }
    move(offsets, outermost, position);
    return offsets;
  }

  /// Calls `body(offsets, position, count)` for each run, or part of one, in the positions `[begin, end)`.
  template <typename Body>
  void visit(int64_t begin, int64_t end, Body&& body) const {
    std::array<int64_t, kMaxRank> index;
    Offsets offsets{};
    int64_t rest = begin;
    for (size_t i = 0; i < dims_.size(); ++i) {
      index[i] = rest % dims_[i].count;
      rest /= dims_[i].count;
      move(offsets, i, index[i]);
    }
    for (int64_t skipped = begin % run_length(); begin < end; skipped = 0) {
      const int64_t count = std::min(run_length() - skipped, end - begin);
      body(offsets, begin, count);
      begin += count;
      move(offsets, 0, -skipped);
      for (size_t i = 1; i < dims_.size(); ++i) {
        move(offsets, i, 1);
        if (++index[i] < dims_[i].count) break;
        index[i] = 0;
        move(offsets, i, -dims_[i].count);
      }
    }
  }

 private:
  struct Dim {
    int64_t count;
    Offsets steps;
  };

  void move(Offsets& offsets, size_t dim, int64_t by) const {
    for (size_t view = 0; view < N; ++view) offsets[view] += by * dims_[dim].steps[view];
  }

  /// The dims come innermost first.
  std::vector<Dim> dims_;
};

}  // namespace tensorspan
