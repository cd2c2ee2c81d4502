#pragma once

#include <algorithm>
#include <array>

#include "core/quant/matmul/kernels.h"

/// These descriptions say where each type keeps the bits of each lane of a span. The vector kernels derive their
/// shuffles from this alone.
namespace tensorspan::packed {

using PerLane = std::array<int, kSpanLanes>;

constexpr PerLane per_lane(auto value_of) {
  PerLane values{};
  for (size_t lane = 0; lane < kSpanLanes; ++lane) values[lane] = value_of(static_cast<int>(lane));
  return values;
}

/// A field is `width` bits of a byte, from bit `shifts[lane]`. Of weights, a lane's 16 bytes start at `offsets[lane]`
/// in the span. Of scales, that is its one byte.
struct Field {
  PerLane offsets;
  PerLane shifts;
  int width;
};

constexpr Field field(int width, auto offset_of, auto shift_of) {
  return {per_lane(offset_of), per_lane(shift_of), width};
}

constexpr int unshifted(int) { return 0; }

/// Locates the 2 bits of Q2_K and Q3_K, and the top 2 of Q6_K.
constexpr Field bit_pairs(int at) {
  return field(2, [=](int l) { return at + l / 8 * 32 + l % 2 * 16; }, [](int l) { return l / 2 % 4 * 2; });
}

/// Locates the top bit of Q3_K and Q5_K.
constexpr Field single_bits(int at) {
  return field(1, [=](int l) { return at + l % 2 * 16; }, [](int l) { return l / 2; });
}

// A packing has the span's size, its `Encoding`, the width of its integers, and their `kLow` field with any `kHigh` one
// above it. Integers of 8 bits are signed.

/// A span has eight blocks of 32, each starting with an f16 scale and any f16 offset, and ending with its low bits. A
/// fifth bit lies in the 32-bit word before those.
template <int BlockBytes, int Bits, bool HasOffset>
struct SmallBlocks {
  static constexpr int kBytes = 8 * BlockBytes;
  static constexpr int kBits = Bits;
  static constexpr Encoding kEncoding{HasOffset ? 0 : 1 << (Bits - 1), HasOffset, 2};
  static constexpr Field kLow =
      Bits == 8 ? field(
                      8, [](int l) { return (l / 2 + 1) * BlockBytes - 32 + l % 2 * 16; }, unshifted)
                : field(4, [](int l) { return (l / 2 + 1) * BlockBytes - 16; }, [](int l) { return l % 2 * 4; });
  static constexpr PerLane kFifthBits = per_lane([](int l) { return (l / 2 + 1) * BlockBytes - 20 + l % 2 * 2; });
  /// With offsets, even lanes have the scale and odd ones the offset.
  static constexpr PerLane kHalves = per_lane([](int l) { return l / 2 * BlockBytes + (HasOffset ? l % 2 * 2 : 0); });
};

using Q4_0 = SmallBlocks<18, 4, false>;
using Q4_1 = SmallBlocks<20, 4, true>;
using Q5_0 = SmallBlocks<22, 5, false>;
using Q5_1 = SmallBlocks<24, 5, true>;
using Q8_0 = SmallBlocks<34, 8, false>;
using Q8_1 = SmallBlocks<36, 8, false>;

struct Q2_K {
  static constexpr int kBytes = 84;
  static constexpr int kBits = 2;
  static constexpr Encoding kEncoding{0, true, 1};
  static constexpr Field kLow = bit_pairs(16);
  static constexpr Field kScales = field(4, [](int l) { return l; }, unshifted);
  static constexpr Field kMinimums = field(4, [](int l) { return l; }, [](int) { return 4; });
  static constexpr int kFactors = 80;
};

struct Q3_K {
  static constexpr int kBytes = 110;
  static constexpr int kBits = 3;
  static constexpr Encoding kEncoding{4, false, 1};
  static constexpr Field kLow = bit_pairs(32);
  static constexpr Field kHigh = single_bits(0);
  static constexpr Field kScalesLow = field(4, [](int l) { return 96 + l % 8; }, [](int l) { return l / 8 * 4; });
  static constexpr Field kScalesHigh = field(2, [](int l) { return 104 + l % 4; }, [](int l) { return l / 4 * 2; });
  static constexpr int kFactors = 108;
};

/// This describes Q4_K and Q5_K. Of their 6-bit numbers, even lanes take the group's scale and odd ones its minimum.
template <int Bytes, int Bits>
struct SixBitScales {
  static constexpr int kBytes = Bytes;
  static constexpr int kBits = Bits;
  static constexpr Encoding kEncoding{0, true, 2};
  static constexpr Field kLow =
      field(4, [](int l) { return Bytes - 128 + l / 4 * 32 + l % 2 * 16; }, [](int l) { return l / 2 % 2 * 4; });
  static constexpr Field kScalesLow = field(
      4, [](int l) { return l < 8 ? 4 + l / 2 + l % 2 * 4 : 8 + l / 2; }, [](int l) { return l < 8 ? 0 : l % 2 * 4; });
  static constexpr Field kScalesHigh =
      field(2, [](int l) { return 4 + l / 2 % 4 + l % 2 * 4; }, [](int l) { return l < 8 ? 4 : 6; });
  static constexpr int kFactors = 0;
};

using Q4_K = SixBitScales<144, 4>;

struct Q5_K : SixBitScales<176, 5> {
  static constexpr Field kHigh = single_bits(16);
};

struct Q6_K {
  static constexpr int kBytes = 210;
  static constexpr int kBits = 6;
  static constexpr Encoding kEncoding{32, false, 1};
  static constexpr Field kLow =
      field(4, [](int l) { return l / 8 * 64 + l % 4 * 16; }, [](int l) { return l / 4 % 2 * 4; });
  static constexpr Field kHigh = bit_pairs(128);
  static constexpr int kScales = 192;
  static constexpr int kFactors = 208;
};

struct Q8_K {
  static constexpr int kBytes = 292;
  static constexpr int kBits = 8;
  static constexpr Encoding kEncoding{128, false, 2};
  static constexpr Field kLow = field(8, [](int l) { return 4 + l * 16; }, unshifted);
  static constexpr int kFactors = 0;
};

/// Gives an array of `Maker::make<Packing>(name)` for every type.
template <typename Maker>
constexpr auto for_each_packing() {
  return std::array{
      Maker::template make<Q4_0>("q4_0"), Maker::template make<Q4_1>("q4_1"), Maker::template make<Q5_0>("q5_0"),
      Maker::template make<Q5_1>("q5_1"), Maker::template make<Q8_0>("q8_0"), Maker::template make<Q8_1>("q8_1"),
      Maker::template make<Q2_K>("q2_k"), Maker::template make<Q3_K>("q3_k"), Maker::template make<Q4_K>("q4_k"),
      Maker::template make<Q5_K>("q5_k"), Maker::template make<Q6_K>("q6_k"), Maker::template make<Q8_K>("q8_k"),
  };
}

}  // namespace tensorspan::packed
