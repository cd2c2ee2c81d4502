#pragma once

#include "core/quant/codec/lanes.h"

// These functions turn blocks into floats, 16 elements at a time. They multiply factors in the order that ggml uses.
TENSORSPAN_BEGIN_KERNELS
namespace tensorspan::quant {
namespace {

/// Gives elements `16 g` onwards, of bits that are packed as in `BlockQ2K::qs`.
inline Bytes two_bits(const uint8_t* qs, size_t g) {
  return field(qs + 32 * (g / 8) + 16 * (g % 2), 2 * (g / 2 % 4), 2);
}
/// Gives group `g` of bits that are packed as in `BlockQ4K::qs`.
inline Bytes four_bits(const uint8_t* qs, size_t g) {
  return field(qs + 32 * (g / 4) + 16 * (g % 2), 4 * (g / 2 % 2), 4);
}
/// Gives group `g` of bits that are packed as in `BlockQ5K::qh`.
inline Bytes one_bit(const uint8_t* qh, size_t g) { return field(qh + 16 * (g % 2), g / 2, 1); }

/// Gives 16 in byte i where bit i is set.
inline Bytes fifth_bits(uint32_t bits) {
  using Words [[gnu::vector_size(16)]] = uint64_t;
  constexpr uint64_t kEach = 0x0101010101010101;
  const Words spread = Words{(bits & 255) * kEach, (bits >> 8 & 255) * kEach} & 0x8040201008040201;
  return reinterpret_cast<Bytes>(reinterpret_cast<Bytes>(spread) != 0) & 16;
}

/// The codes are signed. Adding -0 changes no value, not even a zero's sign.
inline void emit(float* out, Bytes codes, float scale, float offset = -0.0f) {
  Floats values[16 / kLanes];
  widen(codes, values);
  for (size_t i = 0; i < 16 / kLanes; ++i) {
    const Floats scaled = values[i] * scale + offset;
    std::memcpy(out + i * kLanes, &scaled, sizeof scaled);
  }
}

void decode_f32(const std::byte* blocks, float* out, size_t count) { std::memcpy(out, blocks, count * sizeof(float)); }

void decode_f16(const std::byte* blocks, float* out, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    uint16_t half;
    std::memcpy(&half, blocks + i * sizeof half, sizeof half);
    out[i] = half_to_float(half);
  }
}

inline void decode(const BlockQ4_0& block, float* out) {
  const float d = half_to_float(block.d);
  for (size_t h = 0; h < 2; ++h) emit(out + 16 * h, field(block.qs, 4 * h, 4) - 8, d);
}

inline void decode(const BlockQ4_1& block, float* out) {
  const float d = half_to_float(block.d), m = half_to_float(block.m);
  for (size_t h = 0; h < 2; ++h) emit(out + 16 * h, field(block.qs, 4 * h, 4), d, m);
}

inline void decode(const BlockQ5_0& block, float* out) {
  const float d = half_to_float(block.d);
  for (size_t h = 0; h < 2; ++h)
    emit(out + 16 * h, (field(block.qs, 4 * h, 4) | fifth_bits(block.qh >> 16 * h)) - 16, d);
}

inline void decode(const BlockQ5_1& block, float* out) {
  const float d = half_to_float(block.d), m = half_to_float(block.m);
  for (size_t h = 0; h < 2; ++h) emit(out + 16 * h, field(block.qs, 4 * h, 4) | fifth_bits(block.qh >> 16 * h), d, m);
}

inline void decode(const BlockQ8_0& block, float* out) {
  const float d = half_to_float(block.d);
  for (size_t at = 0; at < 32; at += 16) emit(out + at, load_bytes(block.qs + at), d);
}

inline void decode(const BlockQ8_1& block, float* out) {
  const float d = half_to_float(block.d);
  for (size_t at = 0; at < 32; at += 16) emit(out + at, load_bytes(block.qs + at), d);
}

inline void decode(const BlockQ2K& block, float* out) {
  const float d = half_to_float(block.d), dmin = half_to_float(block.dmin);
  for (size_t g = 0; g < 16; ++g) {
    emit(out + 16 * g, two_bits(block.qs, g), d * (block.scales[g] & 15), -(dmin * (block.scales[g] >> 4)));
  }
}

inline void decode(const BlockQ3K& block, float* out) {
  const float d = half_to_float(block.d);
  for (size_t g = 0; g < 16; ++g) {
    emit(out + 16 * g, (two_bits(block.qs, g) | one_bit(block.qh, g) << 2) - 4, d * q3_k_scale(block.scales, g));
  }
}

inline void decode(const BlockQ4K& block, float* out) {
  const float d = half_to_float(block.d), dmin = half_to_float(block.dmin);
  for (size_t pair = 0; pair < 8; ++pair) {
    const auto [scale, min] = scale_and_min(block.scales, pair);
    for (size_t g = 2 * pair; g < 2 * pair + 2; ++g)
      emit(out + 16 * g, four_bits(block.qs, g), d * scale, -(dmin * min));
  }
}

inline void decode(const BlockQ5K& block, float* out) {
  const float d = half_to_float(block.d), dmin = half_to_float(block.dmin);
  for (size_t pair = 0; pair < 8; ++pair) {
    const auto [scale, min] = scale_and_min(block.scales, pair);
    for (size_t g = 2 * pair; g < 2 * pair + 2; ++g) {
      emit(out + 16 * g, four_bits(block.qs, g) | one_bit(block.qh, g) << 4, d * scale, -(dmin * min));
    }
  }
}

inline void decode(const BlockQ6K& block, float* out) {
  const float d = half_to_float(block.d);
  for (size_t g = 0; g < 16; ++g) {
    const Bytes low = field(block.ql + 64 * (g / 8) + 16 * (g % 4), 4 * (g / 4 % 2), 4);
    emit(out + 16 * g, (low | two_bits(block.qh, g) << 4) - 32, d * block.scales[g]);
  }
}

inline void decode(const BlockQ8K& block, float* out) {
  const float d = block.d;
  for (size_t at = 0; at < 256; at += 16) emit(out + at, load_bytes(block.qs + at), d);
}

constexpr int8_t kIq4Levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
/// These are twice the E2M1 numbers.
constexpr int8_t kFp4Levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

inline void emit_levels(float* out, const uint8_t* qs, const int8_t* levels, float scale) {
  for (size_t h = 0; h < 2; ++h) emit(out + 16 * h, look_up(load_bytes(levels), field(qs, 4 * h, 4)), scale);
}

inline void decode(const BlockIq4Nl& block, float* out) {
  emit_levels(out, block.qs, kIq4Levels, half_to_float(block.d));
}

inline void decode(const BlockIq4Xs& block, float* out) {
  const float d = half_to_float(block.d);
  for (size_t g = 0; g < 8; ++g) {
    const int scale = (block.low_scales[g / 2] >> 4 * (g % 2) & 15) | (block.high_scales >> 2 * g & 3) << 4;
    emit_levels(out + 32 * g, block.qs + 16 * g, kIq4Levels, d * (scale - 32));
  }
}

inline void decode(const BlockMxfp4& block, float* out) {
  // The factor is 2^(e - 128), which is subnormal for the first two.
  const uint32_t bits = block.e < 2 ? 0x00200000u << block.e : (block.e - 1u) << 23;
  emit_levels(out, block.qs, kFp4Levels, std::bit_cast<float>(bits));
}

/// Gives the leading digit in base 3 of each fraction of 256, less 1.
inline Bytes leading_trits(Bytes fractions) {
  return ~reinterpret_cast<Bytes>(fractions > 85) - reinterpret_cast<Bytes>(fractions > 170);
}

inline void decode(const BlockTq1_0& block, float* out) {
  const float d = half_to_float(block.d);
  for (size_t part = 0; part < 3; ++part) {
    Bytes fractions = load_bytes(block.qs + 16 * part);
    for (size_t digit = 0; digit < 5; ++digit, fractions *= 3) {
      emit(out + (part < 2 ? 32 * digit + 16 * part : 160 + 16 * digit), leading_trits(fractions), d);
    }
  }
  uint8_t last[16];
  for (size_t i = 0; i < 16; ++i) last[i] = i < 4 ? block.qh[i] : static_cast<uint8_t>(3 * last[i - 4]);
  emit(out + 240, leading_trits(load_bytes(last)), d);
}

inline void decode(const BlockTq2_0& block, float* out) {
  const float d = half_to_float(block.d);
  for (size_t g = 0; g < 16; ++g) emit(out + 16 * g, two_bits(block.qs, g) - 1, d);
}

}  // namespace
}  // namespace tensorspan::quant
TENSORSPAN_END_KERNELS
