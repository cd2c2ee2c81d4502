#pragma once

#include <cstdint>
#include <limits>

namespace tensorspan {

/// Min and Max give NaN when any value is.
enum class Fold { Sum, Min, Max };

template <Fold F, typename T>
constexpr T identity_of() {
  using Limits = std::numeric_limits<T>;
  if constexpr (F == Fold::Sum) return 0;
  if constexpr (Limits::has_infinity) return F == Fold::Min ? Limits::infinity() : -Limits::infinity();
  return F == Fold::Min ? Limits::max() : Limits::min();
}

inline constexpr int kRowsAtOnce = 4;

/// These are the inner loops of a reduction, on contiguous values.
template <typename T>
struct FoldKernels {
  T (*along)(const T* values, int64_t count);
  /// Folds up to `kRowsAtOnce` rows into `totals`, column by column.
  void (*across)(const T* const* rows, int row_count, int64_t width, T* totals);
  /// Where `row` beats `best`, takes its value and writes `mark`. The first NaN beats everything. Null for sums.
  void (*compete)(const T* row, int64_t width, T mark, T* best, T* marks);
};

/// Gives the kernels for the active instruction set. `T` is float, double, uint64_t or, except for sums, int64_t.
template <Fold F, typename T>
FoldKernels<T> fold_kernels();

/// These are the inner loops of softmax, for one row, or for the columns of one row. `in` may be `out`.
template <typename T>
struct SoftmaxKernels {
  /// Writes exp(in - shift), where no value exceeds `shift`, and gives the sum.
  T (*exp_along)(const T* in, int64_t count, T shift, T* out);
  void (*exp_across)(const T* in, int64_t width, const T* shifts, T* out, T* sums);
  void (*scale_along)(T* values, int64_t count, T factor);
  void (*scale_across)(T* values, int64_t width, const T* factors);
};

/// Gives the kernels for the active instruction set. `T` is float or double.
template <typename T>
SoftmaxKernels<T> softmax_kernels();

}  // namespace tensorspan
