#pragma once

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/compute/elementwise/series.h"
#include "core/cpu/kernel_target.h"

#ifdef TENSORSPAN_FOR_AVX512
#include "core/compute/elementwise/vectors_avx512.h"
#else
#include "core/compute/elementwise/vectors_avx2.h"
#endif

// `Math` has the elementary functions on vectors, of which the operations' vector forms are made. A lane's result never
// depends on its neighbours, so neither does it depend on strides or threads.
TENSORSPAN_BEGIN_KERNELS
namespace tensorspan::elementwise {
namespace {

template <typename T>
struct Math {
  using Real = T;
  using C = Constants<T>;
  using Limits = std::numeric_limits<T>;
  using V = std::conditional_t<sizeof(T) == 4, Floats, Doubles>;
  using Word = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  using Words = std::conditional_t<sizeof(T) == 4, FloatBits, DoubleBits>;

  static constexpr int kLanes = sizeof(V) / sizeof(T);
  static constexpr int kMantissa = Limits::digits - 1;
  static constexpr int kTopBit = sizeof(T) * 8 - 1;
  static constexpr Word kSign = Word{1} << kTopBit;
  static constexpr T kWhole = Word{1} << kMantissa;
  /// Adding this rounds to an integer, and leaves that integer in the low bits.
  static constexpr T kRounder = kWhole * T{1.5};

  static V all(T value) { return value - V{}; }
  static Words bits(V x) { return reinterpret_cast<Words>(x); }
  static V real(Words x) { return reinterpret_cast<V>(x); }
  static V abs(V x) { return real(bits(x) & ~kSign); }
  static V with_sign_of(V x, V value) { return real(bits(value) ^ (bits(x) & kSign)); }

  /// Even and odd powers are summed apart, which halves the chain of dependent steps.
  template <size_t Count>
  [[gnu::always_inline]] static V polynomial(V x, const std::array<T, Count>& terms) {
    const V square = x * x;
    V sums[2] = {all(terms[Count - 1]), all(terms[Count - 2])};
#pragma GCC unroll 32
    for (size_t i = 2; i < Count - 1; ++i) sums[i % 2] = fused(sums[i % 2], square, all(terms[Count - 1 - i]));
    // The constant comes last and alone, because it is most of the result.
    return fused(fused(sums[(Count - 1) % 2], x, sums[Count % 2]), x, all(terms[0]));
  }

  /// A power stands for (1 + fraction) 2^exponent.
  struct Power {
    V fraction;
    V exponent;
    V times(V factor) const { return scale(fused(factor, fraction, factor), exponent); }
  };

  /// Gives e^(x + tail), for `x` within `kExpLimit` and a tiny `tail`.
  template <size_t Terms = C::kExpTerms, typename... Tail>
  [[gnu::always_inline]] static Power exp_parts(V x, Tail... tail) {
    static constexpr auto kSeries = factorial_series<T, Terms>(2, 1, 1);
    const V n = fused(x, all(std::numbers::log2e_v<T>), all(kRounder)) - kRounder;
    const V r = (fused(n, all(-C::kLn2[1]), fused(n, all(-C::kLn2[0]), x)) + ... + tail);
    return {fused(polynomial(r, kSeries), r * r, r), n};
  }

  template <size_t Terms = C::kExpTerms>
  [[gnu::always_inline]] static V exp(V x) {
    const Power power = exp_parts<Terms>(at_least(all(-C::kExpLimit), at_most(all(C::kExpLimit), x)));
    return scale(power.fraction + 1, power.exponent);
  }

  /// With x = (1 + f) 2^e and 1 + f within a factor of sqrt(2) of 1, log(1 + f) is 2 atanh(f / (2 + f)).
  template <size_t Terms = C::kLogTerms>
  [[gnu::always_inline]] static V log(V x) {
    static constexpr auto kSeries = atanh_series<T, Terms>();
    constexpr auto kLowest = std::bit_cast<Word>(std::numbers::sqrt2_v<T> / 2);
    constexpr T kBias = kWhole + (Limits::max_exponent - 1);
    const auto is_subnormal = x < Limits::min();
    const Words shifted = bits(is_subnormal ? x * kWhole : x) + (std::bit_cast<Word>(T{1}) - kLowest);
    const V e =
        real(shifted >> kMantissa | std::bit_cast<Word>(kWhole)) - (is_subnormal ? all(kBias + kMantissa) : all(kBias));
    const V f = real((shifted & ((Word{1} << kMantissa) - 1)) + kLowest) - 1;
    const V s = f / (f + 2);
    const V near_one = fused(s, fused(s * s, polynomial(s * s, kSeries), -f), f);
    const V result = fused(e, all(C::kLn2[0]), fused(e, all(C::kLn2[1]), near_one));
    const V otherwise = x == 0 ? all(-Limits::infinity()) : all(Limits::quiet_NaN());
    return x > 0 ? (x < Limits::infinity() ? result : x) : otherwise;
  }

  template <bool IsCos>
  [[gnu::noinline]] static V redo_large_angles(V x, V result) {
    for (int i = 0; i < kLanes; ++i) {
      const T angle = x[i];
      if (std::abs(angle) > C::kAngleLimit) result[i] = IsCos ? std::cos(angle) : std::sin(angle);
    }
    return result;
  }

  template <bool IsCos>
  [[gnu::always_inline]] static V sine(V x) {
    static constexpr auto kSin = factorial_series<T, C::kSinTerms>(3, 2, -1);
    static constexpr auto kCos = factorial_series<T, C::kCosTerms>(2, 2, -1);
    const V rounded = fused(abs(x), all(2 * std::numbers::inv_pi_v<T>), all(kRounder));
    V r = abs(x);
    for (const T part : C::kHalfPi) r = fused(rounded - kRounder, all(-part), r);
    const V square = r * r;
    const V sin = fused(-r * square, polynomial(square, kSin), r);
    const V cos = fused(-square, polynomial(square, kCos), all(1));
    const Words quadrant = bits(rounded) + Word{IsCos};
    V result = with_sign_of(real(quadrant << (kTopBit - 1)), (quadrant & 1) == 0 ? sin : cos);
    if constexpr (!IsCos) result = with_sign_of(x, result);
    if (any_above(abs(x), all(C::kAngleLimit))) [[unlikely]]
      return redo_large_angles<IsCos>(x, result);
    return result;
  }

  /// Gives x / (1 + e^-z), from `decay` = e^-|z| for `x` held within `limit`.
  [[gnu::always_inline]] static V times_sigmoid(V x, T limit, Power decay) {
    return (x < 0 ? decay.times(bounded(x, limit)) : x) / (scale(decay.fraction + 1, decay.exponent) + 1);
  }

  /// Holds a negative `x` within `limit`. Minus infinity becomes NaN, which is what it gives in PyTorch.
  static V bounded(V x, T limit) { return fused(x, V{}, at_least(all(-limit), x)); }
};

}  // namespace
}  // namespace tensorspan::elementwise
TENSORSPAN_END_KERNELS
