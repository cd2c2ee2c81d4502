#pragma once

#include "core/quant/codec/search.h"

// These functions pack what the search chose into the blocks of the K types.
TENSORSPAN_BEGIN_KERNELS
namespace tensorspan::quant {
namespace {

/// Takes `width` bits of each code, from bit `first`. Codes that are `distance` apart share a byte, lowest bits first.
inline void pack_fields(const Choice& choice, size_t first, unsigned width, size_t distance, uint8_t* out) {
  const size_t per_byte = 8 / width;
  for (size_t at = 0; at < kSuperBlock / per_byte; at += 16) {
    const uint8_t* codes = choice.codes + at / distance * distance * per_byte + at % distance;
    Bytes packed{};
    for (size_t k = per_byte; k-- > 0;) packed = packed << width | field(codes + k * distance, first, width);
    std::memcpy(out + at, &packed, sizeof packed);
  }
}

/// Gives the inverse of `scale_and_min`.
inline void pack_scales_and_mins(const Choice& choice, uint8_t* out) {
  for (size_t g = 0; g < 4; ++g) {
    out[g] = static_cast<uint8_t>(choice.scales[g] | choice.scales[g + 4] >> 4 << 6);
    out[g + 4] = static_cast<uint8_t>(choice.mins[g] | choice.mins[g + 4] >> 4 << 6);
    out[g + 8] = static_cast<uint8_t>((choice.scales[g + 4] & 15) | choice.mins[g + 4] << 4);
  }
}

inline void pack(const Choice& choice, BlockQ2K& block) {
  block.d = choice.d;
  block.dmin = choice.dmin;
  for (size_t g = 0; g < 16; ++g) block.scales[g] = static_cast<uint8_t>(choice.scales[g] | choice.mins[g] << 4);
  pack_fields(choice, 0, 2, 32, block.qs);
}

inline void pack(const Choice& choice, BlockQ3K& block) {
  block.d = choice.d;
  std::memset(block.scales, 0, sizeof block.scales);
  for (size_t g = 0; g < 16; ++g) {
    const int scale = choice.scales[g] + 32;
    block.scales[g % 8] |= static_cast<uint8_t>((scale & 15) << 4 * (g / 8));
    block.scales[8 + g % 4] |= static_cast<uint8_t>(scale >> 4 << 2 * (g / 4));
  }
  pack_fields(choice, 0, 2, 32, block.qs);
  pack_fields(choice, 2, 1, 32, block.qh);
}

inline void pack(const Choice& choice, BlockQ4K& block) {
  block.d = choice.d;
  block.dmin = choice.dmin;
  pack_scales_and_mins(choice, block.scales);
  pack_fields(choice, 0, 4, 32, block.qs);
}

inline void pack(const Choice& choice, BlockQ5K& block) {
  block.d = choice.d;
  block.dmin = choice.dmin;
  pack_scales_and_mins(choice, block.scales);
  pack_fields(choice, 0, 4, 32, block.qs);
  pack_fields(choice, 4, 1, 32, block.qh);
}

inline void pack(const Choice& choice, BlockQ6K& block) {
  block.d = choice.d;
  for (size_t g = 0; g < 16; ++g) block.scales[g] = static_cast<int8_t>(choice.scales[g]);
  pack_fields(choice, 0, 4, 64, block.ql);
  pack_fields(choice, 4, 2, 32, block.qh);
}

}  // namespace
}  // namespace tensorspan::quant
TENSORSPAN_END_KERNELS
