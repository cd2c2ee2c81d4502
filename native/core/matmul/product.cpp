#include "core/matmul/product.h"

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "core/cpu/threads.h"

// A result is cut into pieces, and one thread computes each piece over the whole of k. The method, and so the order of
// every sum, follows from the operands alone; only the size of the pieces looks at the number of threads.
namespace tensorspan::gemm {
namespace {

/// Up to here, reading b once where it lies is faster than packing it.
constexpr int64_t kFewRows = 12;
/// Rows of b that are read side by side. A processor's prefetcher follows only so many streams.
constexpr int64_t kStreamDepth = 8;
constexpr int64_t kDotDepth = 4096;
/// Below this, adding up the lanes costs more than the products do.
constexpr int64_t kShortestDot = 32;
/// A b of this size stays in the first-level cache without being packed.
constexpr int64_t kSmallBytes = 16 << 10;
/// Rows of a strided a that are packed at a time: whole tiles and whole vectors of every instruction set.
constexpr int64_t kStripRows = 48;
/// Bounds the time between two looks at the task.
constexpr int64_t kMostRows = 4096;
/// Multiplications that are worth handing to another thread. Reading an element of b costs about as much as this many.
constexpr double kSmallestShare = 1 << 19;
constexpr int64_t kReadCost = 6;

enum class Method {
  /// Blocks of b are copied into panels as wide as a tile, and every row of a passes over them.
  Packed,
  /// This method runs the same tiles on b as it lies, which has contiguous rows.
  InPlace,
  /// This method takes dot products of rows of a with contiguous columns of b.
  Dots,
};

int64_t divide_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
int64_t round_up(int64_t count, int64_t unit) { return divide_up(count, unit) * unit; }

template <typename T>
const Kernels<T>& choose_kernels() {
#ifdef TENSORSPAN_X86
  if constexpr (std::is_floating_point_v<T>) {
    if (active_isa() == Isa::Avx512) return avx512_kernels<T>();
    if (active_isa() == Isa::Avx2) return avx2_kernels<T>();
  }
#endif
  return portable_kernels<T>();
}

/// Gives this thread's room for packing. It is kept, because faulting in fresh pages takes longer than a small product.
void* scratch(size_t bytes) {
  struct alignas(64) Line {
    std::byte bytes[64];
  };
  thread_local std::unique_ptr<Line[]> lines;
  thread_local size_t room = 0;
  if (bytes > room) {
    lines.reset(new Line[bytes / sizeof(Line) + 1]);
    room = bytes;
  }
  return lines.get();
}

/// Matrices of a that meet the same b, and lie as rows of one matrix would, become one.
template <typename T>
void fold_batch_into_rows(Product<T>& product) {
  for (; !product.batch.empty(); product.batch.pop_back()) {
    const BatchDim& dim = product.batch.back();
    if (dim.b_step != 0 || (product.m > 1 && dim.a_step != product.m * product.a.row_step)) return;
    if (product.m == 1) product.a.row_step = dim.a_step;
    product.m *= dim.count;
  }
}

template <typename T>
class Plan {
 public:
  Plan(Product<T> product, Task& task) : kernels_(choose_kernels<T>()), task_(task), p_(std::move(product)) {
    c_ = {p_.c, p_.n, 1};
    const bool suits_dots = p_.k >= kShortestDot && p_.a.column_step == 1 && p_.n <= kFewRows / 2;
    if (p_.n < p_.m && (p_.n == 1 || suits_dots)) transpose();
    // A dim of length 1 is contiguous whatever its step.
    if (p_.n == 1) p_.b.column_step = 1;
    if (p_.k == 1) p_.a.column_step = 1;
    choose_method();
    for (const BatchDim& dim : p_.batch) matrices_ *= dim.count;
    cut();
  }

  void run() const {
    const auto grain = static_cast<size_t>(kSmallestShare / cost(rows_, columns_));
    split_work(static_cast<size_t>(piece_count()), grain, [this](size_t begin, size_t end) {
      task_.advance();
      for (size_t piece = begin; piece < end; ++piece) compute(static_cast<int64_t>(piece));
    });
  }

 private:
  /// Computes the transposed result from the transposed operands, so that few columns become few rows.
  void transpose() {
    const Matrix<const T> a = p_.a;
    p_.a = p_.b.transposed();
    p_.b = a.transposed();
    c_ = c_.transposed();
    std::swap(p_.m, p_.n);
    for (BatchDim& dim : p_.batch) std::swap(dim.a_step, dim.b_step);
  }

  void choose_method() {
    const bool has_few_rows = p_.m <= kFewRows;
    const int64_t b_rows_in_cache = kSmallBytes / int64_t{sizeof(T)} / std::max(std::abs(p_.b.row_step), p_.n);
    const bool is_small = p_.k <= b_rows_in_cache;
    depth_ = kernels_.block_depth;
    columns_ = kernels_.block_columns;
    if (has_few_rows && p_.b.row_step == 1 && p_.k >= kShortestDot) {
      method_ = Method::Dots;
      depth_ = kDotDepth;
      columns_ = 1024;
    } else if (p_.b.column_step == 1 && (has_few_rows || is_small)) {
      method_ = Method::InPlace;
      // Short rows follow one another closely enough to be one stream.
      depth_ = std::clamp(b_rows_in_cache, kStreamDepth, depth_);
      // The piece of the result is updated again and again, so it should stay in the first-level cache.
      columns_ = std::max(columns_, kSmallBytes / int64_t{sizeof(T)} / p_.m);
    }
  }

  double cost(int64_t rows, int64_t columns) const {
    return static_cast<double>(rows + kReadCost) * static_cast<double>(std::max(columns, kernels_.tile_columns)) *
           static_cast<double>(p_.k);
  }

  int64_t piece_count() const { return matrices_ * divide_up(p_.m, rows_) * divide_up(p_.n, columns_); }

  /// Makes pieces of equal size, and enough of them that a slow thread does not hold up the end.
  void cut() {
    const auto threads = static_cast<int64_t>(thread_count());
    const int64_t wanted = threads == 1 ? 1 : method_ == Method::InPlace ? threads : 2 * threads;
    const int64_t column_unit = method_ == Method::Dots ? 4 : kernels_.tile_columns;
    int64_t down = divide_up(p_.m, kMostRows);
    int64_t across = divide_up(p_.n, columns_);
    for (;;) {
      rows_ = std::min(p_.m, round_up(divide_up(p_.m, down), kernels_.tile_rows));
      columns_ = std::min(p_.n, round_up(divide_up(p_.n, across), column_unit));
      const int64_t count = piece_count();
      const bool is_even = count % threads == 0 || count >= 4 * threads;
      if ((count >= wanted && is_even) || cost(rows_, columns_) < 2 * kSmallestShare) return;
      // Pieces that lie one above the other each pack the same block of b, so cutting across comes first.
      const bool can_cut_down = rows_ > kStripRows;
      if (columns_ > column_unit && !(can_cut_down && rows_ > 8 * columns_)) {
        across += 1 + across / 16;
      } else if (can_cut_down) {
        down += 1 + down / 16;
      } else {
        return;
      }
    }
  }

  void compute(int64_t piece) const {
    const int64_t across = divide_up(p_.n, columns_);
    const int64_t down = divide_up(p_.m, rows_);
    const int64_t column = piece % across * columns_;
    const int64_t row = piece / across % down * rows_;
    int64_t matrix = piece / across / down;

    Matrix<const T> a = p_.a.from(row, 0);
    Matrix<const T> b = p_.b.from(0, column);
    Matrix<T> c = c_.from(row, column);
    c.data += matrix * p_.m * p_.n;
    for (auto dim = p_.batch.rbegin(); dim != p_.batch.rend(); matrix /= dim++->count) {
      a.data += matrix % dim->count * dim->a_step;
      b.data += matrix % dim->count * dim->b_step;
    }
    const int64_t m = std::min(rows_, p_.m - row);
    const int64_t n = std::min(columns_, p_.n - column);
    for (int64_t done = 0; done < p_.k; done += depth_) {
      if (task_.is_cancelled.load(std::memory_order_relaxed)) task_.advance();
      compute_block({m, n, std::min(depth_, p_.k - done), a.from(0, done), b.from(done, 0), c, done > 0});
    }
  }

  void compute_block(Block<T> block) const {
    const bool packs_a = block.a.column_step != 1;
    // The extra line keeps packed rows out of each other's cache sets.
    const int64_t a_step = round_up(block.k, 16) + 16;
    const int64_t a_room = packs_a ? std::min(kStripRows, block.m) * a_step : 0;
    const int64_t b_room = method_ == Method::Packed ? block.k * round_up(block.n, kernels_.tile_columns) : 0;
    T* const room = a_room + b_room == 0 ? nullptr : static_cast<T*>(scratch((a_room + b_room) * sizeof(T)));
    if (method_ == Method::Packed) {
      pack_panels(block, room);
      block.b = {room, kernels_.tile_columns, 1};
    }
    if (!packs_a) return run_kernel(block);
    for (int64_t row = 0; row < block.m; row += kStripRows) {
      Block<T> strip = block;
      strip.m = std::min(kStripRows, block.m - row);
      strip.a = {room + b_room, a_step, 1};
      strip.c = block.c.from(row, 0);
      kernels_.pack(block.a.from(row, 0), strip.m, block.k, room + b_room, a_step);
      run_kernel(strip);
    }
  }

  void pack_panels(const Block<T>& block, T* out) const {
    const int64_t width = kernels_.tile_columns;
    // Either way b is read along its memory.
    const int64_t height = block.b.row_step == 1 ? block.k : kStreamDepth;
    for (int64_t row = 0; row < block.k; row += height) {
      for (int64_t column = 0; column < block.n; column += width) {
        kernels_.pack(block.b.from(row, column), std::min(height, block.k - row), std::min(width, block.n - column),
                      out + column * block.k + row * width, width);
      }
    }
  }

  void run_kernel(const Block<T>& block) const {
    if (method_ == Method::Dots) return kernels_.by_dots(block);
    kernels_.by_tiles(block, kernels_.tile_columns * (method_ == Method::Packed ? block.k : 1));
  }

  const Kernels<T>& kernels_;
  Task& task_;
  Product<T> p_;
  Matrix<T> c_{};
  Method method_ = Method::Packed;
  int64_t matrices_ = 1;
  /// This says the size of a piece, and how much of k one call of a kernel covers.
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t depth_ = 0;
};

}  // namespace

template <typename T>
void multiply(Product<T> product, Task& task) {
  fold_batch_into_rows(product);
  Plan<T>(std::move(product), task).run();
}

template void multiply(Product<float>, Task&);
template void multiply(Product<double>, Task&);
template void multiply(Product<uint32_t>, Task&);
template void multiply(Product<uint64_t>, Task&);

}  // namespace tensorspan::gemm
