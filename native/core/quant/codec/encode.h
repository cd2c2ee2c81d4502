#pragma once

#include "core/quant/codec/lanes.h"

// These functions encode the types whose blocks follow from a formula. Their bytes are the same as ggml's.
TENSORSPAN_BEGIN_KERNELS
namespace tensorspan::quant {
namespace {

void encode_f32(const float* in, std::byte* blocks, size_t count) { std::memcpy(blocks, in, count * sizeof(float)); }

void encode_f16(const float* in, std::byte* blocks, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const uint16_t half = float_to_half(in[i]);
    std::memcpy(blocks + i * sizeof half, &half, sizeof half);
  }
}

struct Range {
  float low;
  float high;
};

inline Range range_of(const float* in, size_t count) {
  using Four [[gnu::vector_size(16)]] = float;
  Floats low = load_floats(in), high = low;
  for (size_t at = kLanes; at < count; at += kLanes) {
    low = lesser(load_floats(in + at), low);
    high = greater(load_floats(in + at), high);
  }
  Four lows[kLanes / 4], highs[kLanes / 4];
  std::memcpy(lows, &low, sizeof low);
  std::memcpy(highs, &high, sizeof high);
  for (size_t i = 1; i < kLanes / 4; ++i) {
    lows[0] = lows[i] < lows[0] ? lows[i] : lows[0];
    highs[0] = highs[i] > highs[0] ? highs[i] : highs[0];
  }
  Range range{lows[0][0], highs[0][0]};
  for (size_t i = 1; i < 4; ++i) {
    range.low = lows[0][i] < range.low ? lows[0][i] : range.low;
    range.high = highs[0][i] > range.high ? highs[0][i] : range.high;
  }
  // Which of two zeros wins above depends on the number of lanes.
  if (range.low == 0) range.low = *std::find(in, in + count - 1, 0.0f);
  if (range.high == 0) range.high = *std::find(in, in + count - 1, 0.0f);
  return range;
}

/// Gives the first value of the largest magnitude, with its sign.
inline float extreme_of(const float* in, size_t count) {
  const auto [low, high] = range_of(in, count);
  if (-low != high) [[likely]] {
    const float both[] = {high, low};
    return both[-low > high];
  }
  size_t at = 0;
  while (at + 1 < count && std::fabs(in[at]) != high) ++at;
  return in[at];
}

/// Gives 0 where it would overflow. The scale is then 0 as a float16 too.
inline float inverse_of(float scale) { return std::fabs(scale) > 0x1p-128f ? 1 / scale : 0; }

/// Packs trunc((x - origin) / scale + bias), at most `top`, and returns the fifth bits.
inline uint32_t pack_nibbles(const float* in, float origin, float scale, float bias, float top, uint8_t* qs) {
  const float inverse = inverse_of(scale);
  uint32_t codes[32];
  for (size_t at = 0; at < 32; at += kLanes) {
    const Floats scaled = clamp((load_floats(in + at) - origin) * inverse + bias, Floats{}, splat(top));
    const Ints whole = __builtin_convertvector(scaled, Ints);
    std::memcpy(codes + at, &whole, sizeof whole);
  }
#pragma GCC unroll 1
  for (size_t i = 0; i < 16; ++i) qs[i] = static_cast<uint8_t>((codes[i] & 15) | codes[i + 16] << 4);
  uint32_t fifth = 0;
  for (uint32_t i = 0; i < 32; ++i) fifth |= codes[i] >> 4 << i;
  return fifth;
}

inline void encode(const float* in, BlockQ4_0& block) {
  const float d = extreme_of(in, 32) / -8;
  block.d = float_to_half(d);
  pack_nibbles(in, 0, d, 8.5f, 15, block.qs);
}

inline void encode(const float* in, BlockQ5_0& block) {
  const float d = extreme_of(in, 32) / -16;
  block.d = float_to_half(d);
  block.qh = pack_nibbles(in, 0, d, 16.5f, 31, block.qs);
}

inline void encode(const float* in, BlockQ4_1& block) {
  const auto [low, high] = range_of(in, 32);
  const float d = (high - low) / 15;
  block.d = float_to_half(d);
  block.m = float_to_half(low);
  pack_nibbles(in, low, d, 0.5f, 15, block.qs);
}

inline void encode(const float* in, BlockQ5_1& block) {
  const auto [low, high] = range_of(in, 32);
  const float d = (high - low) / 31;
  block.d = float_to_half(d);
  block.m = float_to_half(low);
  block.qh = pack_nibbles(in, low, d, 0.5f, 31, block.qs);
}

enum class Ties { Away, ToEven };

/// Rounds 32 values times `factor` to bytes.
inline void pack_bytes(const float* in, float factor, Ties ties, int8_t* qs) {
  int32_t codes[32];
  for (size_t at = 0; at < 32; at += kLanes) {
    const Floats scaled = clamp(load_floats(in + at) * factor, splat(-127), splat(127));
    // Adding 0.5 itself would carry the float just under it up to 1.
    const Ints nudge = (reinterpret_cast<Ints>(scaled) & INT32_MIN) | reinterpret_cast<Ints>(splat(0x1.fffffep-2f));
    const Floats rounded = ties == Ties::Away ? scaled + reinterpret_cast<Floats>(nudge) : nearest(scaled);
    const Ints whole = __builtin_convertvector(rounded, Ints);
    std::memcpy(codes + at, &whole, sizeof whole);
  }
  for (size_t i = 0; i < 32; ++i) qs[i] = static_cast<int8_t>(codes[i]);
}

inline int sum_of(const int8_t* qs, size_t count) {
  int sum = 0;
  for (size_t i = 0; i < count; ++i) sum += qs[i];
  return sum;
}

inline void encode(const float* in, BlockQ8_0& block) {
  const float d = std::bit_cast<float>(largest_magnitude_bits(in, 32)) / 127;
  block.d = float_to_half(d);
  pack_bytes(in, inverse_of(d), Ties::Away, block.qs);
}

inline void encode(const float* in, BlockQ8_1& block) {
  const float d = std::bit_cast<float>(largest_magnitude_bits(in, 32)) / 127;
  block.d = float_to_half(d);
  pack_bytes(in, inverse_of(d), Ties::Away, block.qs);
  block.s = float_to_half(d * sum_of(block.qs, 32));
}

inline void encode(const float* in, BlockQ8K& block) {
  const float extreme = extreme_of(in, 256);
  const float factor = std::fabs(extreme) > 0x1p-120f ? -127 / extreme : 0;
  block.d = factor != 0 ? 1 / factor : 0;
  for (size_t at = 0; at < 256; at += 32) pack_bytes(in + at, factor, Ties::ToEven, block.qs + at);
  for (size_t g = 0; g < 16; ++g) block.sums[g] = static_cast<int16_t>(sum_of(block.qs + 16 * g, 16));
}

}  // namespace
}  // namespace tensorspan::quant
TENSORSPAN_END_KERNELS
