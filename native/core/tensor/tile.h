#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorspan {

/// Gives the side of the square tiles in which transposed data is copied.
constexpr int64_t tile_side(int64_t item_size) { return item_size <= 4 ? 64 : 32; }

/// Writes each column of a whole, contiguous tile as a row. The rows lie `pitch` bytes apart.
using TileTransposer = void (*)(const std::byte* tile, std::byte* out, int64_t pitch);

/// Gives null where vectors are of no help.
TileTransposer tile_transposer(int64_t item_size);

}  // namespace tensorspan
