#include "core/tensor/copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/cpu/shares.h"
#include "core/cpu/vectorized.h"
#include "core/memory/stats.h"
#include "core/tensor/loops.h"
#include "core/tensor/tile.h"
#include "core/tensor/walk.h"

namespace tensorspan {
namespace {

/// A plain copy is most often on its way to a worker, which needs the core that a helper would stay ready on.
constexpr int64_t kLeastPlainShareBytes = 2 << 20;

template <int64_t Item>
void repeat(const std::byte* in, int64_t count, std::byte* out) {
  std::byte item[Item];
  std::memcpy(item, in, Item);
  for (int64_t i = 0; i < count; ++i) std::memcpy(out + i * Item, item, Item);
}

template <int64_t Item>
void gather(const std::byte* in, int64_t step, int64_t count, std::byte* out) {
  if (step == 0) {
    (count < 64 ? repeat<Item> : vectorized<repeat<Item>>())(in, count, out);
  } else {
    for (int64_t i = 0; i < count; ++i) std::memcpy(out + i * Item, in + i * step * Item, Item);
  }
}

/// Copies one tile of a plane that the source holds column by column. It passes through a small buffer so that both
/// sides are touched in whole cache lines: with a power-of-two stride, the lines of one column would evict each other.
template <int64_t Item>
void copy_tile(const std::byte* in, Loop rows, Loop columns, TileTransposer transposer, std::byte* out) {
  constexpr int64_t kTile = tile_side(Item);
  alignas(64) std::byte tile[kTile * kTile * Item];
  for (int64_t i = 0; i < columns.count; ++i) {
    const std::byte* from = in + i * columns.in_step * Item;
    if (rows.in_step == 1 && rows.count == kTile) {
      std::memcpy(tile + i * kTile * Item, from, kTile * Item);
    } else {
      gather<Item>(from, rows.in_step, rows.count, tile + i * kTile * Item);
    }
  }
  if (transposer != nullptr && rows.count == kTile && columns.count == kTile) {
    return transposer(tile, out, rows.out_step * Item);
  }
  for (int64_t i = 0; i < rows.count; ++i) {
    gather<Item>(tile + i * Item, kTile, columns.count, out + i * rows.out_step * Item);
  }
}

/// Copies the planes of `loops[dense]` and the innermost loop, tile by tile.
template <int64_t Item>
void transpose(const std::byte* first, std::vector<Loop> loops, size_t dense, std::byte* out) {
  constexpr int64_t kTile = tile_side(Item);
  const Loop columns = take_last(loops);
  const Loop rows = loops[dense];
  loops.erase(loops.begin() + static_cast<ptrdiff_t>(dense));
  const int64_t across = (columns.count + kTile - 1) / kTile;
  const int64_t down = (rows.count + kTile - 1) / kTile;
  int64_t tiles = across * down;
  for (const Loop& loop : loops) tiles *= loop.count;

  const TileTransposer transposer = tile_transposer(Item);
  const int64_t tile_size = std::min(kTile, rows.count) * std::min(kTile, columns.count);
  share_elements(tiles, kLeastShare / tile_size, [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t column = tile % across * kTile;
      const int64_t row = tile / across % down * kTile;
      int64_t from = row * rows.in_step + column * columns.in_step;
      int64_t to = row * rows.out_step + column;
      int64_t plane = tile / across / down;
      for (auto loop = loops.rbegin(); loop != loops.rend(); plane /= loop->count, ++loop) {
        from += plane % loop->count * loop->in_step;
        to += plane % loop->count * loop->out_step;
      }
      copy_tile<Item>(first + from * Item, {std::min(kTile, rows.count - row), rows.in_step, rows.out_step},
                      {std::min(kTile, columns.count - column), columns.in_step, 1}, transposer, out + to * Item);
    }
  });
}

/// Gives the outer loop with the shortest step, if tiles of it and the innermost are the faster way to read.
std::optional<size_t> find_dense_loop(std::span<const Loop> loops, size_t item_size) {
  int64_t shortest = std::abs(loops.back().in_step);
  // Neighbours that share a cache line gain nothing from tiles.
  if (shortest * static_cast<int64_t>(item_size) < 64) return std::nullopt;
  std::optional<size_t> dense;
  for (size_t i = 0; i < loops.size(); ++i) {
    if (loops[i].in_step != 0 && std::abs(loops[i].in_step) < shortest) {
      shortest = std::abs(loops[i].in_step);
      dense = i;
    }
  }
  return dense;
}

template <typename Action>
void with_item_size(size_t size, Action action) {
  switch (size) {
    case 1:
      return action.template operator()<1>();
    case 2:
      return action.template operator()<2>();
    case 4:
      return action.template operator()<4>();
    case 8:
      return action.template operator()<8>();
    default:
      return action.template operator()<16>();
  }
}

Tensor packed(const Tensor& source) {
  Tensor copy = Tensor::empty(source.dtype(), source.shape());
  copy_strided(source.data(), source.dtype(), source.shape(), source.strides(), copy.data());
  return copy;
}

}  // namespace

void copy_run(const std::byte* first, size_t item_size, int64_t step, int64_t count, std::byte* out) {
  if (step == 1) {
    std::memcpy(out, first, static_cast<size_t>(count) * item_size);
  } else {
    with_item_size(item_size, [=]<int64_t Item>() { gather<Item>(first, step, count, out); });
  }
}

void copy_strided(const std::byte* first, DType dtype, std::span<const int64_t> shape, std::span<const int64_t> strides,
                  std::byte* out) {
  const int64_t count = element_count(shape, dtype);
  if (count == 0) return;
  const size_t item_size = info(dtype).item_size;
  const std::vector<Loop> loops = plan_loops(shape, strides);
  if (const std::optional<size_t> dense = find_dense_loop(loops, item_size)) {
    return with_item_size(item_size, [&]<int64_t Item>() { transpose<Item>(first, loops, *dense, out); });
  }

  const auto item = static_cast<int64_t>(item_size);
  const Walk<1> walk(shape, {strides});
  const int64_t step = walk.steps()[0];
  const bool is_plain = loops.size() == 1 && (step == 0 || step == 1);
  share_elements(count, is_plain ? kLeastPlainShareBytes / item : kLeastShare, [&](int64_t begin, int64_t end) {
    walk.visit(begin, end, [&](const auto& offsets, int64_t position, int64_t length) {
      copy_run(first + offsets[0] * item, item_size, step, length, out + position * item);
    });
  });
}

Tensor clone(const Tensor& source) {
  Tensor copy = packed(source);
  count_copy(copy.byte_length());
  return copy;
}

Tensor untransposed(const Tensor& source) {
  if (source.size() < kLeastShare || source.is_contiguous()) return source;
  const std::vector<Loop> loops = plan_loops(source.shape(), source.strides());
  return find_dense_loop(loops, info(source.dtype()).item_size) ? packed(source) : source;
}

}  // namespace tensorspan
