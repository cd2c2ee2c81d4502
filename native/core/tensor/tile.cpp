#include "core/tensor/tile.h"

#include "core/cpu/isa.h"

#ifdef TENSORSPAN_X86
#include <immintrin.h>
#endif

namespace tensorspan {

#ifdef TENSORSPAN_X86
namespace {

TENSORSPAN_BEGIN_AVX2

template <int64_t Item>
void interleave(__m256i a, __m256i b, __m256i* out) {
  if constexpr (Item == 1) out[0] = _mm256_unpacklo_epi8(a, b), out[1] = _mm256_unpackhi_epi8(a, b);
  if constexpr (Item == 2) out[0] = _mm256_unpacklo_epi16(a, b), out[1] = _mm256_unpackhi_epi16(a, b);
  if constexpr (Item == 4) out[0] = _mm256_unpacklo_epi32(a, b), out[1] = _mm256_unpackhi_epi32(a, b);
  if constexpr (Item == 8) out[0] = _mm256_unpacklo_epi64(a, b), out[1] = _mm256_unpackhi_epi64(a, b);
}

/// Each half of the registers holds a square of its own. Interleaving the upper rows of a square with the lower ones
/// rotates the bits of every element's position by one, so doing it once per bit of a row's number transposes it.
template <int64_t Item>
void transpose_tile(const std::byte* tile, std::byte* out, int64_t pitch) {
  constexpr int64_t kSide = tile_side(Item);
  constexpr int64_t kSquare = 16 / Item;
  for (int64_t column = 0; column < kSide; column += kSquare) {
    for (int64_t row = 0; row < kSide; row += 2 * kSquare) {
      __m256i rows[kSquare];
      for (int64_t i = 0; i < kSquare; ++i) {
        const auto* upper = reinterpret_cast<const __m128i*>(tile + ((row + i) * kSide + column) * Item);
        rows[i] = _mm256_loadu2_m128i(upper + kSide, upper);
      }
#pragma GCC unroll 4
      for (int64_t bit = 1; bit < kSquare; bit *= 2) {
        __m256i mixed[kSquare];
        for (int64_t i = 0; i < kSquare / 2; ++i) interleave<Item>(rows[i], rows[i + kSquare / 2], mixed + 2 * i);
#pragma GCC unroll 16
        for (int64_t i = 0; i < kSquare; ++i) rows[i] = mixed[i];
      }
      for (int64_t i = 0; i < kSquare; ++i) {
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + (column + i) * pitch + row * Item), rows[i]);
      }
    }
  }
}

TENSORSPAN_END_TARGET

}  // namespace
#endif

TileTransposer tile_transposer([[maybe_unused]] int64_t item_size) {
#ifdef TENSORSPAN_X86
  if (active_isa() == Isa::Portable) return nullptr;
  if (item_size == 1) return transpose_tile<1>;
  if (item_size == 2) return transpose_tile<2>;
  if (item_size == 4) return transpose_tile<4>;
  if (item_size == 8) return transpose_tile<8>;
#endif
  return nullptr;
}

}  // namespace tensorspan
