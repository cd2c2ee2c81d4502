#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

/// These are ggml's blocks, as GGUF stores them. Every struct has an alignment of 1 and may alias anything, so a
/// pointer into a mapped file can be cast to it. `bits(x, p, n)` below is n bits of x from bit p.
namespace tensorspan::quant {

/// The conversion is exact. NaN keeps its payload.
inline float half_to_float(uint16_t half) {
  const uint32_t sign = static_cast<uint32_t>(half & 0x8000) << 16;
  const uint32_t rest = half & 0x7fffu;
  const uint32_t normal = (rest << 13) + (rest >= 0x7c00 ? 0x70000000u : 0x38000000u);
  const uint32_t subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(rest)) * 0x1p-24f);
  return std::bit_cast<float>(sign | (rest < 0x400 ? subnormal : normal));
}

/// Rounds to nearest, ties to even.
inline uint16_t float_to_half(float value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value);
  const uint32_t rest = bits & 0x7fffffffu;
  // The last place of 0.5 is the step of the subnormal halves, so the addition rounds.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(rest) + 0.5f) - 0x3f000000u;
  const uint32_t normal = (rest - 0x38000000u + 0xfffu + ((rest >> 13) & 1)) >> 13;
  const uint32_t beyond = rest > 0x7f800000u ? 0x7e00u : 0x7c00u;
  const uint32_t magnitude = rest >= 0x47800000u ? beyond : rest < 0x38800000u ? subnormal : normal;
  return static_cast<uint16_t>(((bits >> 16) & 0x8000u) | magnitude);
}

// Fields named d, m, s and dmin are the bits of a float16, except in `BlockQ8K`.
#pragma pack(push, 1)

/// An element is d (n - 8). Byte i of qs packs elements i (low nibble) and i + 16, here and in every type of 32
/// nibbles.
struct [[gnu::may_alias]] BlockQ4_0 {
  static constexpr size_t kLength = 32;
  uint16_t d;
  uint8_t qs[16];
};

/// An element is d n + m.
struct [[gnu::may_alias]] BlockQ4_1 {
  static constexpr size_t kLength = 32;
  uint16_t d;
  uint16_t m;
  uint8_t qs[16];
};

/// An element is d (n + 16 bits(qh, i, 1) - 16).
struct [[gnu::may_alias]] BlockQ5_0 {
  static constexpr size_t kLength = 32;
  uint16_t d;
  uint32_t qh;
  uint8_t qs[16];
};

/// An element is d (n + 16 bits(qh, i, 1)) + m.
struct [[gnu::may_alias]] BlockQ5_1 {
  static constexpr size_t kLength = 32;
  uint16_t d;
  uint16_t m;
  uint32_t qh;
  uint8_t qs[16];
};

/// An element is d q.
struct [[gnu::may_alias]] BlockQ8_0 {
  static constexpr size_t kLength = 32;
  uint16_t d;
  int8_t qs[32];
};

/// An element is d q. s is d times the sum of qs.
struct [[gnu::may_alias]] BlockQ8_1 {
  static constexpr size_t kLength = 32;
  uint16_t d;
  uint16_t s;
  int8_t qs[32];
};

/// With b = scales[i / 16], an element is d bits(b, 0, 4) q - dmin bits(b, 4, 4), where
/// q = bits(qs[32 (i / 128) + i % 32], 2 (i / 32 % 4), 2).
struct [[gnu::may_alias]] BlockQ2K {
  static constexpr size_t kLength = 256;
  uint8_t scales[16];
  uint8_t qs[64];
  uint16_t d;
  uint16_t dmin;
};

/// An element is d S (q + 4 bits(qh[i % 32], i / 32, 1) - 4), with q as in `BlockQ2K` and S from `q3_k_scale`.
struct [[gnu::may_alias]] BlockQ3K {
  static constexpr size_t kLength = 256;
  uint8_t qh[32];
  uint8_t qs[64];
  uint8_t scales[12];
  uint16_t d;
};

/// An element is d S k - dmin M, where k = bits(qs[32 (i / 64) + i % 32], 4 (i / 32 % 2), 4), and S and M are from
/// `scale_and_min`.
struct [[gnu::may_alias]] BlockQ4K {
  static constexpr size_t kLength = 256;
  uint16_t d;
  uint16_t dmin;
  uint8_t scales[12];
  uint8_t qs[128];
};

/// An element is d S (k + 16 bits(qh[i % 32], i / 32, 1)) - dmin M, the rest as in `BlockQ4K`.
struct [[gnu::may_alias]] BlockQ5K {
  static constexpr size_t kLength = 256;
  uint16_t d;
  uint16_t dmin;
  uint8_t scales[12];
  uint8_t qh[32];
  uint8_t qs[128];
};

/// An element is d scales[i / 16] (bits(ql[64 (i / 128) + i % 64], 4 (i / 64 % 2), 4) + 16 h - 32), with h placed in qh
/// as q is in `BlockQ2K`.
struct [[gnu::may_alias]] BlockQ6K {
  static constexpr size_t kLength = 256;
  uint8_t ql[128];
  uint8_t qh[64];
  int8_t scales[16];
  uint16_t d;
};

/// An element is d q. `sums` has the sum of each 16 of qs.
struct [[gnu::may_alias]] BlockQ8K {
  static constexpr size_t kLength = 256;
  float d;
  int8_t qs[256];
  int16_t sums[16];
};

/// An element is d times entry n of a fixed table.
struct [[gnu::may_alias]] BlockIq4Nl {
  static constexpr size_t kLength = 32;
  uint16_t d;
  uint8_t qs[16];
};

/// A block has eight groups like `BlockIq4Nl`, each with a 6-bit scale, less 32, that multiplies d.
struct [[gnu::may_alias]] BlockIq4Xs {
  static constexpr size_t kLength = 256;
  uint16_t d;
  uint16_t high_scales;
  uint8_t low_scales[4];
  uint8_t qs[128];
};

/// An element is 2^(e - 127) times the E2M1 number n.
struct [[gnu::may_alias]] BlockMxfp4 {
  static constexpr size_t kLength = 32;
  uint8_t e;
  uint8_t qs[16];
};

/// An element is d (t - 1). A byte is a fraction of 256 whose leading digits in base 3 are five t (four in qh).
struct [[gnu::may_alias]] BlockTq1_0 {
  static constexpr size_t kLength = 256;
  uint8_t qs[48];
  uint8_t qh[4];
  uint16_t d;
};

/// An element is d (q - 1), with q as in `BlockQ2K`.
struct [[gnu::may_alias]] BlockTq2_0 {
  static constexpr size_t kLength = 256;
  uint8_t qs[64];
  uint16_t d;
};

#pragma pack(pop)

static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(BlockQ4_0) == 18 && sizeof(BlockQ4_1) == 20 && sizeof(BlockQ5_0) == 22 && sizeof(BlockQ5_1) == 24);
static_assert(sizeof(BlockQ8_0) == 34 && sizeof(BlockQ8_1) == 36);
static_assert(sizeof(BlockQ2K) == 84 && sizeof(BlockQ3K) == 110 && sizeof(BlockQ4K) == 144);
static_assert(sizeof(BlockQ5K) == 176 && sizeof(BlockQ6K) == 210 && sizeof(BlockQ8K) == 292);
static_assert(sizeof(BlockIq4Nl) == 18 && sizeof(BlockIq4Xs) == 136 && sizeof(BlockMxfp4) == 17);
static_assert(sizeof(BlockTq1_0) == 54 && sizeof(BlockTq2_0) == 66);

struct ScaleAndMin {
  int scale;
  int min;
};

/// Gives the two 6-bit factors of group `g` (32 elements) of a q4_k or q5_k block.
inline ScaleAndMin scale_and_min(const uint8_t* scales, size_t g) {
  if (g < 4) return {scales[g] & 63, scales[g + 4] & 63};
  return {(scales[g + 4] & 15) | (scales[g - 4] >> 6 << 4), (scales[g + 4] >> 4) | (scales[g] >> 6 << 4)};
}

/// Gives the factor, from -32 to 31, of group `g` (16 elements) of a q3_k block.
inline int q3_k_scale(const uint8_t* scales, size_t g) {
  return (((scales[g % 8] >> (4 * (g / 8))) & 15) | (((scales[8 + g % 4] >> (2 * (g / 4))) & 3) << 4)) - 32;
}

}  // namespace tensorspan::quant
