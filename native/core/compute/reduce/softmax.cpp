#include "core/compute/reduce/softmax.h"

#include "core/compute/reduce/cursor.h"
#include "core/compute/reduce/dims.h"
#include "core/compute/reduce/folds.h"
#include "core/compute/reduce/plan.h"
#include "core/compute/reduce/run_reader.h"
#include "core/tensor/cast.h"

// Softmax takes three passes: the maximum, the exponentials and their sum, the scaling. `in` may be `out`.
namespace tensorspan {
namespace {

constexpr int64_t kWidestTile = 1024;

template <typename T>
void softmax_rows(const T* in, int64_t rows, int64_t length, T* out) {
  constexpr int64_t kBlock = 1024;
  const auto largest = fold_kernels<Fold::Max, T>().along;
  const SoftmaxKernels<T> kernels = softmax_kernels<T>();
  split_tasks(rows, length * 4 + 64, [=](int64_t begin, int64_t end) {
    for (int64_t first = begin * length; first < end * length; first += length) {
      const T shift = largest(in + first, length);
      double sum = 0;
      for (int64_t at = 0; at < length; at += kBlock) {
        sum += kernels.exp_along(in + first + at, std::min(kBlock, length - at), shift, out + first + at);
      }
      kernels.scale_along(out + first, length, static_cast<T>(1 / sum));
    }
  });
}

template <typename T>
void softmax_tile(const T* in, int64_t length, int64_t pitch, int64_t width, T* out) {
  const auto largest = fold_kernels<Fold::Max, T>().across;
  const SoftmaxKernels<T> kernels = softmax_kernels<T>();
  alignas(64) T shifts[kWidestTile];
  std::fill_n(shifts, width, identity_of<Fold::Max, T>());
  for (int64_t row = 0; row < length; row += kRowsAtOnce) {
    const auto count = static_cast<int>(std::min<int64_t>(kRowsAtOnce, length - row));
    const T* rows[kRowsAtOnce];
    for (int i = 0; i < count; ++i) rows[i] = in + (row + i) * pitch;
    largest(rows, count, width, shifts);
  }

  alignas(64) T sums[kWidestTile];
  alignas(64) double totals[kWidestTile];
  std::fill_n(totals, width, 0);
  for (int64_t first = 0; first < length; first += kRowsInBlock / 2) {
    std::fill_n(sums, width, 0);
    for (int64_t row = first; row < std::min(first + kRowsInBlock / 2, length); ++row) {
      kernels.exp_across(in + row * pitch, width, shifts, out + row * pitch, sums);
    }
    for (int64_t i = 0; i < width; ++i) totals[i] += sums[i];
  }

  for (int64_t i = 0; i < width; ++i) sums[i] = static_cast<T>(1 / totals[i]);
  // Backwards, since the last rows are the ones still in the cache.
  for (int64_t row = length; row-- > 0;) kernels.scale_across(out + row * pitch, width, sums);
}

template <typename T>
void softmax_packed(const Tensor& source, size_t dim, const Tensor& result) {
  const auto* in = reinterpret_cast<const T*>(source.data());
  auto* out = reinterpret_cast<T*>(result.data());
  const int64_t length = source.shape()[dim];
  const int64_t columns = product_of(std::span(source.shape()).subspan(dim + 1));
  const int64_t planes = source.size() / length / columns;
  if (columns == 1) return softmax_rows(in, planes, length, out);

  // A column's result is the same in any tile, so tiles may follow the number of threads.
  const int64_t share = divide_up(columns, divide_up(static_cast<int64_t>(thread_count()), planes));
  const int64_t width = std::min({columns, kWidestTile, divide_up(share, 64) * 64});
  const int64_t tiles = divide_up(columns, width);
  split_tasks(planes * tiles, length * width, [=](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % tiles * width;
      const int64_t first = task / tiles * length * columns + column;
      softmax_tile(in + first, length, columns, std::min(width, columns - column), out + first);
    }
  });
}

}  // namespace

Tensor softmax(const Tensor& source, int64_t signed_dim) {
  const DType wide = wide_dtype(source.dtype());
  if (wide != DType::Float32 && wide != DType::Float64) {
    fail(Code::DType, "softmax: ", dtype_and_shape(source), " is not of a float dtype. Convert it with astype().");
  }
  const size_t dim = resolve_dim("softmax", source, signed_dim);
  if (source.size() == 0) return Tensor::empty(source.dtype(), source.shape());
  Tensor result = Tensor::empty(wide, source.shape());
  const bool is_ready = source.dtype() == wide && source.is_contiguous();
  if (!is_ready) cast_into(source, wide, result.data());
  (wide == DType::Float32 ? softmax_packed<float> : softmax_packed<double>)(is_ready ? source : result, dim, result);
  return source.dtype() == wide ? result : cast(result, source.dtype());
}

}  // namespace tensorspan
