#pragma once

#include <complex>

#include "core/tensor/dtype.h"
#include "core/tensor/minifloat.h"

// This namespace has a type for each dtype. `widen` gives a stored value as a `Wide`, exactly, and `narrow` stores any
// wide value.
namespace tensorspan::elements {

template <typename T>
inline constexpr bool kIsComplex = false;
template <typename T>
inline constexpr bool kIsComplex<std::complex<T>> = true;

/// Rounds to odd: bits that do not fit leave a mark in the last place, so that rounding again is still correct.
inline double to_odd_double(uint64_t value) {
  if (value >> 53 != 0) value = (value & ~uint64_t{0x7FF}) | ((value & 0x7FF) != 0 ? 0x800 : 0);
  return static_cast<double>(value);
}

inline double to_odd_double(int64_t value) {
  const auto bits = static_cast<uint64_t>(value);
  return value < 0 ? -to_odd_double(0 - bits) : to_odd_double(bits);
}

struct Boolean {
  using Stored = uint8_t;
  using Wide = int64_t;
  static Wide widen(Stored value) { return value != 0; }
  template <typename From>
  static Stored narrow(From value) {
    return value != From{};
  }
};

template <typename T>
struct Integer {
  using Stored = T;
  using Wide = std::conditional_t<std::is_same_v<T, uint64_t>, uint64_t, int64_t>;
  static Wide widen(Stored value) { return value; }
  template <typename From>
  static Stored narrow(From value) {
    if constexpr (kIsComplex<From>) {
      return narrow(value.real());
    } else if constexpr (std::is_floating_point_v<From>) {
      // Masks, because compilers do not vectorize a conversion that only some elements reach.
      using Limits = std::numeric_limits<T>;
      using Word = std::conditional_t<sizeof(From) == 4, int32_t, int64_t>;
      using Whole = std::conditional_t<(sizeof(T) < 4), int32_t, T>;
      constexpr From kPastMax = power_of_two<From>(Limits::digits);
      constexpr auto kMin = static_cast<From>(Limits::min());
      const Word inside = -Word{value > kMin} & -Word{value < kPastMax};
      const auto whole = static_cast<Whole>(std::bit_cast<From>(std::bit_cast<Word>(value) & inside));
      return static_cast<T>(whole | (-Whole{value >= kPastMax} & Limits::max()) |
                            (-Whole{value <= kMin} & Limits::min()));
    } else {
      return static_cast<T>(value);
    }
  }
};

template <typename T>
struct Float {
  using Stored = T;
  using Wide = T;
  static Wide widen(Stored value) { return value; }
  template <typename From>
  static Stored narrow(From value) {
    if constexpr (kIsComplex<From>) {
      return static_cast<T>(value.real());
    } else {
      return static_cast<T>(value);
    }
  }
};

template <typename T>
struct Complex {
  using Stored = std::complex<T>;
  using Wide = std::complex<double>;
  static Wide widen(Stored value) { return value; }
  template <typename From>
  static Stored narrow(From value) {
    if constexpr (kIsComplex<From>) {
      return {static_cast<T>(value.real()), static_cast<T>(value.imag())};
    } else {
      return {static_cast<T>(value), 0};
    }
  }
};

template <typename Format>
struct Encoded {
  using Stored = typename Format::Bits;
  using Wide = float;
  static Wide widen(Stored value) { return Format::decode(value); }
  template <typename From>
  static Stored narrow(From value) {
    if constexpr (kIsComplex<From>) {
      return Format::encode(value.real());
    } else if constexpr (std::is_integral_v<From>) {
      return Format::encode(to_odd_double(value));
    } else {
      return Format::encode(value);
    }
  }
};

/// A complex number whose parts are each a `Part`.
template <typename Part>
struct EncodedComplex {
  struct Stored {
    typename Part::Stored real, imaginary;
  };
  using Wide = std::complex<double>;
  static Wide widen(Stored value) { return {Part::widen(value.real), Part::widen(value.imaginary)}; }
  template <typename From>
  static Stored narrow(From value) {
    if constexpr (kIsComplex<From>) {
      return {Part::narrow(value.real()), Part::narrow(value.imag())};
    } else {
      return {Part::narrow(value), 0};
    }
  }
};

using Half = Encoded<Minifloat<5, 10, 15, Specials::Ieee>>;
using BrainHalf = Encoded<Minifloat<8, 7, 127, Specials::Ieee>>;

/// Calls `visitor` with the element type of `dtype`.
template <typename Visitor>
auto visit(DType dtype, Visitor&& visitor) {
  using enum Specials;
  // clang-format off
  switch (dtype) {
    case DType::Bool: return visitor(Boolean{});
    case DType::Int8: return visitor(Integer<int8_t>{});
    case DType::Int16: return visitor(Integer<int16_t>{});
    case DType::Int32: return visitor(Integer<int32_t>{});
    case DType::Int64: return visitor(Integer<int64_t>{});
    case DType::UInt8: return visitor(Integer<uint8_t>{});
    case DType::UInt16: return visitor(Integer<uint16_t>{});
    case DType::UInt32: return visitor(Integer<uint32_t>{});
    case DType::UInt64: return visitor(Integer<uint64_t>{});
    case DType::Float16: return visitor(Half{});
    case DType::BFloat16: return visitor(BrainHalf{});
    case DType::Float32: return visitor(Float<float>{});
    case DType::Float64: return visitor(Float<double>{});
    case DType::Complex64: return visitor(Complex<float>{});
    case DType::Complex128: return visitor(Complex<double>{});
    case DType::Float8E4M3FN: return visitor(Encoded<Minifloat<4, 3, 7, Finite>>{});
    case DType::Float8E4M3FNUZ: return visitor(Encoded<Minifloat<4, 3, 8, FiniteUnsignedZero>>{});
    case DType::Float8E5M2: return visitor(Encoded<Minifloat<5, 2, 15, Ieee>>{});
    case DType::Float8E5M2FNUZ: return visitor(Encoded<Minifloat<5, 2, 16, FiniteUnsignedZero>>{});
    case DType::Float8E8M0FNU: return visitor(Encoded<PowerOfTwo8>{});
    case DType::Float8E3M4: return visitor(Encoded<Minifloat<3, 4, 3, Ieee>>{});
    case DType::Float8E4M3: return visitor(Encoded<Minifloat<4, 3, 7, Ieee>>{});
    case DType::Float8E4M3B11FNUZ: return visitor(Encoded<Minifloat<4, 3, 11, FiniteUnsignedZero>>{});
    case DType::Complex32: return visitor(EncodedComplex<Half>{});
    case DType::BComplex32: return visitor(EncodedComplex<BrainHalf>{});
    case DType::Float8E5M3FNU: return visitor(Encoded<Unsigned8<Minifloat<5, 3, 15, Finite>>>{});
  }
  // clang-format on
  __builtin_unreachable();
}

}  // namespace tensorspan::elements
