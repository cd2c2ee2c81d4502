#pragma once

#include <cstdint>

#include "core/cpu/isa.h"

namespace tensorspan::gemm {

/// Steps count elements.
template <typename T>
struct Matrix {
  T* data;
  int64_t row_step;
  int64_t column_step;

  Matrix from(int64_t row, int64_t column) const {
    return {data + row * row_step + column * column_step, row_step, column_step};
  }
  Matrix transposed() const { return {data, column_step, row_step}; }
};

/// A block has the operands of a kernel, which sets `c` to `a` times `b`, or adds that to it. The rows of `a` are
/// contiguous.
template <typename T>
struct Block {
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix<const T> a;
  Matrix<const T> b;
  Matrix<T> c;
  bool adds;
};

/// These are one instruction set's kernels for one type. None touches memory outside its operands. The order in which
/// an element is summed does not depend on where it lies in the block, so any split of a result gives the same values.
template <typename T>
struct Kernels {
  /// This is the piece of a result that is held in registers.
  int64_t tile_rows;
  int64_t tile_columns;
  /// This is how much of b is packed at a time: it has to stay in the second-level cache.
  int64_t block_depth;
  int64_t block_columns;

  /// This kernel is for `b` and `c` with contiguous rows. Each `tile_columns` columns of `b` start `panel_step` after
  /// the last.
  void (*by_tiles)(const Block<T>& block, int64_t panel_step);
  /// This kernel is for a few rows of `a`, and `b` with contiguous columns.
  void (*by_dots)(const Block<T>& block);
  /// Copies a matrix with any steps into contiguous rows that start `out_step` apart.
  void (*pack)(Matrix<const T> in, int64_t rows, int64_t columns, T* out, int64_t out_step);
};

template <typename T>
const Kernels<T>& portable_kernels();

#ifdef TENSORSPAN_X86
/// For float and double.
template <typename T>
const Kernels<T>& avx2_kernels();
template <typename T>
const Kernels<T>& avx512_kernels();
#endif

}  // namespace tensorspan::gemm
