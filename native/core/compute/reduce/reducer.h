#pragma once

#include <type_traits>

#include "core/compute/reduce/cursor.h"
#include "core/compute/reduce/folds.h"
#include "core/compute/reduce/plan.h"
#include "core/compute/reduce/run_reader.h"

namespace tensorspan {

/// A reducer makes one run of a reduction over a tensor that has elements, whose values are read as `T`.
template <Fold F, typename T>
class Reducer {
 public:
  using Total = std::conditional_t<std::is_same_v<T, float>, double, T>;

  Reducer(const Tensor& source, DimSet dims, bool wants_indices)
      : plan_(plan_reduction(source, dims, wants_indices, kBlock)),
        reader_(source),
        kernels_(fold_kernels<F, T>()),
        storage_(allocate(static_cast<size_t>(plan_.chunks * plan_.outputs) * (wants_indices ? 16 : 8))),
        totals_(reinterpret_cast<Total*>(storage_->data())),
        indices_(wants_indices ? reinterpret_cast<int64_t*>(totals_ + plan_.chunks * plan_.outputs) : nullptr) {}

  /// Gives a `Total` for each output, in row-major order, or the int64 index of each. `dtype` is what that is called.
  Tensor run(DType dtype) {
    split_tasks(plan_.chunks * plan_.units, plan_.chunk_length * plan_.tile_width, [this](int64_t begin, int64_t end) {
      if (!plan_.is_across && has_short_rows()) return run_short_rows(begin, end);
      if (!plan_.is_across) return run_along(begin, end);
      for (int64_t task = begin; task < end; ++task) run_across(task);
    });
    join_chunks();
    return {storage_, dtype, {plan_.outputs}, {1}, indices_ ? plan_.chunks * plan_.outputs * 8 : 0};
  }

 private:
  static constexpr int64_t kBlock = RunReader<T>::kLongestRun;
  static constexpr T kIdentity = identity_of<F, T>();

  static bool beats(Total value, Total best) {
    return !(F == Fold::Min ? value >= best : value <= best) && best == best;
  }

  static Total combine(Total total, Total value) {
    if constexpr (F == Fold::Sum) return total + value;
    const Total better = F == Fold::Min ? std::min(total, value) : std::max(total, value);
    return value != value ? value : better;
  }

  /// The index stays in range even if another process has changed the values since `wanted` was among them.
  static int64_t find(const T* values, int64_t count, T wanted) {
    const T* last = values + count - 1;
    if (wanted == wanted) return std::find(values, last, wanted) - values;
    return std::find_if(values, last, [](T value) { return value != value; }) - values;
  }

  bool has_indices() const { return F != Fold::Sum && indices_ != nullptr; }

  bool has_short_rows() const { return plan_.reduced.size() == 1 && plan_.length <= kBlock && !has_indices(); }

  /// Does what `run_along` does where one block is a whole task, and its bookkeeping would be much of the time.
  void run_short_rows(int64_t begin, int64_t end) {
    alignas(64) T buffer[kBlock];
    const Loop row = plan_.reduced.back();
    const Loop rows = plan_.kept.back();
    const auto along = kernels_.along;
    Cursor output(plan_.kept, begin);
    for (int64_t count = 0; begin < end; begin += count, output.advance(count)) {
      count = std::min(output.left(), end - begin);
      for (int64_t i = 0, in = output.in(), out = output.out(); i < count;
           ++i, in += rows.in_step, out += rows.out_step) {
        totals_[out] = along(reader_.read(in, row.in_step, row.count, buffer), row.count);
      }
    }
  }

  void run_along(int64_t begin, int64_t end) {
    alignas(64) T buffer[kBlock];
    const int64_t step = plan_.reduced.back().in_step;
    int64_t chunk = begin / plan_.units;
    int64_t unit = begin % plan_.units;
    Cursor output(plan_.kept, unit);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = chunk * plan_.chunk_length;
      const int64_t last = std::min(first + plan_.chunk_length, plan_.length);
      Total total = kIdentity;
      int64_t index = first;
      Cursor input(plan_.reduced, first);
      for (int64_t at = first, count = 0; at < last; at += count, input.advance(count)) {
        count = std::min({kBlock, input.left(), last - at});
        const T* values = reader_.read(output.in() + input.in(), step, count, buffer);
        const T value = kernels_.along(values, count);
        if (has_indices() && beats(value, total)) index = at + find(values, count, value);
        total = combine(total, value);
      }
      totals_[chunk * plan_.outputs + output.out()] = total;
      if (has_indices()) indices_[chunk * plan_.outputs + output.out()] = index;
      output.advance();
      if (++unit == plan_.units) unit = 0, ++chunk;
    }
  }

  void run_across(int64_t task) {
    const Loop columns = plan_.columns;
    const int64_t tiles = divide_up(columns.count, plan_.tile_width);
    const int64_t chunk = task / plan_.units;
    const int64_t column = task % tiles * plan_.tile_width;
    const int64_t width = std::min(plan_.tile_width, columns.count - column);
    const Cursor output(plan_.kept, task % plan_.units / tiles);
    const int64_t in = output.in() + column * columns.in_step;
    const int64_t out = chunk * plan_.outputs + output.out() + column * columns.out_step;
    const int64_t first = chunk * plan_.chunk_length;
    const int64_t last = std::min(first + plan_.chunk_length, plan_.length);

    alignas(64) T block[kBlock];
    alignas(64) T buffers[kRowsAtOnce][kBlock];
    Cursor input(plan_.reduced, first);
    const auto next_row = [&](T* buffer) {
      const T* row = reader_.read(in + input.in(), columns.in_step, width, buffer);
      input.advance();
      return row;
    };
    for (int64_t at = first; at < last; at += kRowsInBlock) {
      const int64_t height = std::min(kRowsInBlock, last - at);
      std::fill_n(block, width, kIdentity);
      if (has_indices()) {
        // Marks have the type of the values, so that one comparison selects both.
        T* marks = buffers[1];
        std::fill_n(marks, width, T{0});
        for (int64_t row = 0; row < height; ++row) {
          kernels_.compete(next_row(buffers[0]), width, static_cast<T>(row), block, marks);
        }
        for (int64_t i = 0, to = out; i < width; ++i, to += columns.out_step) {
          if (at == first || beats(block[i], totals_[to])) indices_[to] = at + static_cast<int64_t>(marks[i]);
        }
      } else {
        for (int64_t row = 0; row < height; row += kRowsAtOnce) {
          const auto count = static_cast<int>(std::min<int64_t>(kRowsAtOnce, height - row));
          const T* rows[kRowsAtOnce];
          for (int i = 0; i < count; ++i) rows[i] = next_row(buffers[i]);
          kernels_.across(rows, count, width, block);
        }
      }
      Total* totals = totals_ + out;
      for (int64_t i = 0; i < width; ++i) {
        totals[i * columns.out_step] = at == first ? block[i] : combine(totals[i * columns.out_step], block[i]);
      }
    }
  }

  /// Chunks are joined in pairs, which keeps sums accurate, and with the earlier on the left, which keeps the first
  /// index.
  void join_chunks() {
    const int64_t outputs = plan_.outputs;
    for (int64_t gap = 1; gap < plan_.chunks; gap *= 2) {
      for (int64_t chunk = 0; chunk + gap < plan_.chunks; chunk += 2 * gap) {
        for (int64_t to = chunk * outputs, from = to + gap * outputs, end = to + outputs; to < end; ++to, ++from) {
          if (has_indices() && beats(totals_[from], totals_[to])) indices_[to] = indices_[from];
          totals_[to] = combine(totals_[to], totals_[from]);
        }
      }
    }
  }

  const ReductionPlan plan_;
  const RunReader<T> reader_;
  const FoldKernels<T> kernels_;
  const StoragePtr storage_;
  /// These two are [chunks, outputs].
  Total* const totals_;
  int64_t* const indices_;
};

}  // namespace tensorspan
