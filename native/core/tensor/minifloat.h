#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

// These are floating-point formats that C++ lacks. `decode` is exact. `encode` rounds once, to nearest with ties to
// even, from a float or a double. Overflow gives infinity, or NaN in a format that has none, as ml_dtypes does.
namespace tensorspan {

template <typename Real>
constexpr Real power_of_two(int exponent) {
  Real value = 1;
  for (; exponent > 0; --exponent) value *= 2;
  for (; exponent < 0; ++exponent) value /= 2;
  return value;
}

enum class Specials {
  /// The top exponent holds infinity and NaN.
  Ieee,
  /// The "fn" formats have no infinity, and only their largest magnitude is NaN.
  Finite,
  /// The "fnuz" formats have no infinity, and what would be -0 is NaN.
  FiniteUnsignedZero,
};

template <int ExponentBits, int MantissaBits, int Bias, Specials Kind>
struct Minifloat {
  using Bits = std::conditional_t<(ExponentBits + MantissaBits < 8), uint8_t, uint16_t>;

  static constexpr uint32_t kSign = 1u << (ExponentBits + MantissaBits);
  static constexpr uint32_t kInfinity = kSign - (1u << MantissaBits);
  static constexpr uint32_t kLargest = Kind == Specials::Ieee     ? kInfinity - 1
                                       : Kind == Specials::Finite ? kSign - 2
                                                                  : kSign - 1;
  static constexpr uint32_t kNaN = Kind == Specials::Ieee ? kInfinity | 1u << (MantissaBits - 1) : kLargest + 1;

  static float decode(Bits bits) {
    if constexpr (ExponentBits == 8) {
      return std::bit_cast<float>(uint32_t{bits} << 16);
    } else {
      constexpr float kSmallest = power_of_two<float>(1 - Bias - MantissaBits);
      const uint32_t magnitude = bits & (kSign - 1);
      const uint32_t normal = (magnitude << (23 - MantissaBits)) + (uint32_t{127 - Bias} << 23);
      const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * kSmallest);
      uint32_t result = select(magnitude >> MantissaBits != 0, normal, subnormal);
      const bool is_special = Kind == Specials::FiniteUnsignedZero ? bits == kSign : magnitude > kLargest;
      const bool is_infinite = Kind == Specials::Ieee && magnitude == kInfinity;
      result = select(is_special, select(is_infinite, 0x7F800000u, 0x7FC00000u), result);
      return std::bit_cast<float>(result | (bits & kSign) << (31 - ExponentBits - MantissaBits));
    }
  }

  template <typename Real>
  static Bits encode(Real value) {
    using Word = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
    constexpr int kTopBit = sizeof(Word) * 8 - 1;
    constexpr int kMantissa = std::numeric_limits<Real>::digits - 1;
    constexpr int kDropped = kMantissa - MantissaBits;
    constexpr Word kRebias = Word{std::numeric_limits<Real>::max_exponent - 1 - Bias} << kMantissa;

    const auto word = std::bit_cast<Word>(value);
    const Word magnitude = word & ~(Word{1} << kTopBit);
    Word result = (magnitude - kRebias + (Word{1} << (kDropped - 1)) - 1 + (magnitude >> kDropped & 1)) >> kDropped;
    if constexpr (kRebias != 0) {
      // The last bit of this constant is worth one subnormal step, so adding it makes the processor do the rounding.
      constexpr Real kAlign = power_of_two<Real>(1 - Bias + kDropped);
      const Word subnormal = std::bit_cast<Word>(std::bit_cast<Real>(magnitude) + kAlign) - std::bit_cast<Word>(kAlign);
      result = select(magnitude < kRebias + (Word{1} << kMantissa), subnormal, result);
    }
    result = select<Word>(result > kLargest, kLargest + 1, result);
    result = select<Word>(magnitude > std::bit_cast<Word>(std::numeric_limits<Real>::infinity()), kNaN, result);
    const bool is_signed = Kind != Specials::FiniteUnsignedZero || result != 0;
    return static_cast<Bits>(result | select<Word>(is_signed, (word >> kTopBit) * kSign, 0));
  }

 private:
  /// With a conditional in its place, compilers do not vectorize the loops around these functions.
  template <typename Word>
  static Word select(bool condition, Word yes, Word no) {
    const Word mask = Word{0} - condition;
    return (yes & mask) | (no & ~mask);
  }
};

/// This format is `Signed`, which has nine bits, without its sign bit. A number below zero encodes as NaN.
template <typename Signed>
struct Unsigned8 {
  using Bits = uint8_t;

  static float decode(Bits bits) { return Signed::decode(bits); }

  template <typename Real>
  static Bits encode(Real value) {
    return static_cast<Bits>(Signed::encode(value) | (value < 0 ? Signed::kNaN : 0));
  }
};

/// This format is a bare exponent: 2^(bits - 127), or NaN at 255. It has no zero and no sign, so those encode as NaN. A
/// tie goes up.
struct PowerOfTwo8 {
  using Bits = uint8_t;

  static float decode(Bits bits) {
    return std::bit_cast<float>(bits == 0 ? 0x00400000u : bits == 255 ? 0x7FC00000u : uint32_t{bits} << 23);
  }

  static Bits encode(double value) {
    if (!(value > 0)) return 255;
    const auto exponent = static_cast<int>((std::bit_cast<uint64_t>(value) + (uint64_t{1} << 51)) >> 52) - 1023;
    return static_cast<Bits>(std::clamp(exponent + 127, 0, 255));
  }
};

}  // namespace tensorspan
