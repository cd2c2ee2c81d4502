// These are the kernels, written once over a type `L` that stands for one instruction set's vectors. Each set's file
// includes this inside its own namespace and target, after kernels.h and <algorithm>, so it has no guard and includes
// nothing.
//
// `L` has the types `Item` and `Vector`, the sizes that `kKernels` reads, `kDotRows`, and the functions
// `splat`, `load`, `store`, `load_first` (zeros for the rest), `store_first`, `multiply_add`, `total` and `interleave`.
//
// Loops over registers are unrolled by pragma, since an array that is still indexed late in compiling lives in memory.

template <typename L>
using BlockOf = Block<typename L::Item>;

/// Computes `Rows` by `Vectors` of the result. A ragged tile is one vector, of which `width` lanes exist.
template <typename L, int Rows, int Vectors, bool IsRagged>
[[gnu::noinline]] void tile(const BlockOf<L>& block, const typename L::Item* a, const typename L::Item* b,
                            typename L::Item* c, int64_t width) {
  using Vector = typename L::Vector;
  const int64_t a_step = block.a.row_step;
  const int64_t b_step = block.b.row_step;
  const int64_t c_step = block.c.row_step;
  Vector sums[Rows][Vectors];
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) {
      sums[i][j] = L::splat(0);
      __builtin_prefetch(c + i * c_step + j * L::kLanes, 1);
    }
  }
  const auto* const end = a + block.k;
  do {
    Vector row[Vectors];
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) row[j] = IsRagged ? L::load_first(b, width) : L::load(b + j * L::kLanes);
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      const Vector factor = L::splat(a[i * a_step]);
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j) sums[i][j] = L::multiply_add(factor, row[j], sums[i][j]);
    }
    b += b_step;
  } while (++a != end);

  const bool adds = block.adds;
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) {
      auto* const out = c + i * c_step + j * L::kLanes;
      if constexpr (IsRagged) {
        L::store_first(out, adds ? sums[i][j] + L::load_first(out, width) : sums[i][j], width);
      } else {
        L::store(out, adds ? sums[i][j] + L::load(out) : sums[i][j]);
      }
    }
  }
}

/// Computes the tiles of the result that start at `row`, of which there are `Rows` or fewer left.
template <typename L, int Rows = L::kRows>
void row_of_tiles(const BlockOf<L>& block, int64_t row, int64_t panel_step) {
  if constexpr (Rows > 1) {
    if (block.m - row < Rows) return row_of_tiles<L, Rows - 1>(block, row, panel_step);
  }
  constexpr int64_t kWidth = L::kVectors * L::kLanes;
  const auto* const a = block.a.data + row * block.a.row_step;
  const auto* b = block.b.data;
  auto* c = block.c.data + row * block.c.row_step;
  int64_t left = block.n;
  for (; left >= kWidth; left -= kWidth, b += panel_step, c += kWidth) {
    tile<L, Rows, L::kVectors, false>(block, a, b, c, 0);
  }
  for (; left >= 2 * L::kLanes; left -= 2 * L::kLanes, b += 2 * L::kLanes, c += 2 * L::kLanes) {
    tile<L, Rows, 2, false>(block, a, b, c, 0);
  }
  for (; left > 0; left -= L::kLanes, b += L::kLanes, c += L::kLanes) {
    tile<L, Rows, 1, true>(block, a, b, c, std::min(left, int64_t{L::kLanes}));
  }
}

template <typename L>
void by_tiles(const BlockOf<L>& block, int64_t panel_step) {
  for (int64_t row = 0; row < block.m; row += L::kRows) row_of_tiles<L>(block, row, panel_step);
}

/// Computes `Rows` (or as many as are left) by `Columns` dot products.
template <typename L, int Columns, int Rows = L::kDotRows>
void dots(const BlockOf<L>& block, int64_t row, int64_t column) {
  if constexpr (Rows > 1) {
    if (block.m - row < Rows) return dots<L, Columns, Rows - 1>(block, row, column);
  }
  using Vector = typename L::Vector;
  const int64_t a_step = block.a.row_step;
  const int64_t b_step = block.b.column_step;
  const auto* a = block.a.data + row * a_step;
  const auto* b = block.b.data + column * b_step;
  Vector sums[Rows][Columns];
  // The ragged end comes first, so that the sums start from it.
  const int64_t whole = block.k - block.k % L::kLanes;
  const int64_t rest = block.k - whole;
#pragma GCC unroll 8
  for (int j = 0; j < Columns; ++j) {
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      sums[i][j] = L::splat(0);
      if (rest == 0) continue;
      sums[i][j] = L::multiply_add(L::load_first(a + i * a_step + whole, rest),
                                   L::load_first(b + j * b_step + whole, rest), sums[i][j]);
    }
  }
  for (const auto* const end = a + whole; a != end; a += L::kLanes, b += L::kLanes) {
    Vector left[Rows];
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) left[i] = L::load(a + i * a_step);
#pragma GCC unroll 8
    for (int j = 0; j < Columns; ++j) {
      const Vector right = L::load(b + j * b_step);
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) sums[i][j] = L::multiply_add(left[i], right, sums[i][j]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < Columns; ++j) {
      auto& out = block.c.data[(row + i) * block.c.row_step + (column + j) * block.c.column_step];
      const auto sum = L::total(sums[i][j]);
      out = block.adds ? out + sum : sum;
    }
  }
}

template <typename L>
void by_dots(const BlockOf<L>& block) {
  int64_t column = 0;
  for (; column + 4 <= block.n; column += 4) {
    for (int64_t row = 0; row < block.m; row += L::kDotRows) dots<L, 4>(block, row, column);
  }
  for (; column < block.n; ++column) {
    for (int64_t row = 0; row < block.m; ++row) dots<L, 1, 1>(block, row, column);
  }
}

/// Transposes a square of `kLanes`. Interleaving each vector with the one half-way down, log2(kLanes) times, does it.
template <typename L>
void transpose_square(const typename L::Item* in, int64_t in_step, typename L::Item* out, int64_t out_step) {
  constexpr int kHalf = L::kLanes / 2;
  typename L::Vector now[L::kLanes];
#pragma GCC unroll 16
  for (int i = 0; i < L::kLanes; ++i) now[i] = L::load(in + i * in_step);
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz(L::kLanes); ++round) {
    typename L::Vector next[L::kLanes];
#pragma GCC unroll 8
    for (int i = 0; i < kHalf; ++i) L::interleave(now[i], now[i + kHalf], next[2 * i], next[2 * i + 1]);
#pragma GCC unroll 16
    for (int i = 0; i < L::kLanes; ++i) now[i] = next[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < L::kLanes; ++i) L::store(out + i * out_step, now[i]);
}

template <typename L>
void pack(Matrix<const typename L::Item> in, int64_t rows, int64_t columns, typename L::Item* out, int64_t out_step) {
  // This is the corner that vectors have done.
  int64_t height = 0;
  const int64_t width = columns - columns % L::kLanes;
  if (in.column_step == 1) {
    height = rows;
    for (int64_t i = 0; i < rows; ++i) {
      const auto* const from = in.data + i * in.row_step;
      for (int64_t j = 0; j < width; j += L::kLanes) L::store(out + i * out_step + j, L::load(from + j));
    }
  } else if (in.row_step == 1) {
    height = rows - rows % L::kLanes;
    for (int64_t j = 0; j < width; j += L::kLanes) {
      for (int64_t i = 0; i < height; i += L::kLanes) {
        transpose_square<L>(in.data + i + j * in.column_step, in.column_step, out + i * out_step + j, out_step);
      }
    }
  }
  for (int64_t i = width == columns ? height : 0; i < rows; ++i) {
    for (int64_t j = i < height ? width : 0; j < columns; ++j) {
      out[i * out_step + j] = in.data[i * in.row_step + j * in.column_step];
    }
  }
}

template <typename L>
constexpr Kernels<typename L::Item> kKernels{
    .tile_rows = L::kRows,
    .tile_columns = L::kVectors * L::kLanes,
    .block_depth = L::kBlockDepth,
    .block_columns = L::kBlockRowBytes / sizeof(typename L::Item),
    .by_tiles = by_tiles<L>,
    .by_dots = by_dots<L>,
    .pack = pack<L>,
};
