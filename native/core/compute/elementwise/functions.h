#pragma once

#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>

#include "core/base/error.h"
#include "core/compute/elementwise/forms.h"
#include "core/cpu/kernel_target.h"

#ifndef TENSORSPAN_FOR_PORTABLE
#include "core/compute/elementwise/vector_math.h"
#endif

// These are the kernels of the elementary functions, in the form that forms.h describes. Each `element` uses the
// system's own functions, and is all that runs on a processor with neither AVX2 nor AVX-512.
TENSORSPAN_BEGIN_KERNELS
namespace tensorspan::elementwise {
namespace {

/// Gives x / (1 + e^-z), in a form that does not overflow before the result underflows.
inline double times_sigmoid(double x, double z) {
  if (z >= 0) return x / (1 + std::exp(-z));
  const double root = std::exp(z / 2);
  return x * root * root / (1 + root * root);
}

struct Sqrt {
  template <IsInexact T>
  static T element(T x) {
    return std::sqrt(x);
  }

  template <typename M, typename V>
  [[gnu::always_inline]] static V vector(V x) {
    return root(x);
  }
};

struct Recip {
  template <IsInexact T>
  static T element(T x) {
    return T{1} / x;
  }

  template <typename M, typename V>
  [[gnu::always_inline]] static V vector(V x) {
    return 1 / x;
  }
};

struct Exp {
  template <IsInexact T>
  static T element(T x) {
    return std::exp(x);
  }

  template <typename M, typename V>
  [[gnu::always_inline]] static V vector(V x) {
    return M::exp(x);
  }
};

struct Log {
  template <IsInexact T>
  static T element(T x) {
    return std::log(x);
  }

  template <typename M, typename V>
  [[gnu::always_inline]] static V vector(V x) {
    return M::log(x);
  }
};

struct Sin {
  template <IsInexact T>
  static T element(T x) {
    return std::sin(x);
  }

  template <typename M, typename V>
  [[gnu::always_inline]] static V vector(V x) {
    return M::template sine<false>(x);
  }
};

struct Cos {
  template <IsInexact T>
  static T element(T x) {
    return std::cos(x);
  }

  template <typename M, typename V>
  [[gnu::always_inline]] static V vector(V x) {
    return M::template sine<true>(x);
  }
};

struct Tanh {
  template <IsInexact T>
  static T element(T x) {
    return std::tanh(x);
  }

  /// The result is m / (m + 2), where m = e^2x - 1 is found without cancelling.
  template <typename M, typename V>
  [[gnu::always_inline]] static V vector(V x) {
    const auto power = M::exp_parts(at_most(M::all(40), M::abs(x) * 2));
    const V unit = scale(M::all(1), power.exponent);
    const V m = fused(unit, power.fraction, unit - 1);
    return M::with_sign_of(x, m / (m + 2));
  }
};

struct Silu {
  template <std::floating_point T>
  static T element(T x) {
    return static_cast<T>(times_sigmoid(x, x));
  }

  template <typename M, typename V>
  [[gnu::always_inline]] static V vector(V x) {
    return M::times_sigmoid(x, M::C::kExpLimit, M::exp_parts(-at_most(M::all(M::C::kExpLimit), M::abs(x))));
  }
};

struct GeluTanh {
  template <std::floating_point T>
  static T element(T x) {
    constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return static_cast<T>(times_sigmoid(x, kScale * x * (1 + 0.044715 * x * x)));
  }

  /// The exponential magnifies an error in its argument, so the rounding errors of the cubic are carried along.
  template <typename M, typename V>
  [[gnu::always_inline]] static V vector(V x) {
    using T = typename M::Real;
    constexpr T kLimit = sizeof(T) == 4 ? 11 : 22;
    const V a = at_most(M::all(kLimit), M::abs(x));
    const V square = a * a;
    const V cubic = M::all(M::C::kGeluCubic[0]);
    const V linear = M::all(M::C::kGeluLinear[0]);
    const V product = square * cubic;
    const V slope = product + linear;
    V error = (at_least(linear, product) - slope) + at_most(linear, product) + fused(square, cubic, -product);
    error +=
        fused(fused(a, a, -square), cubic, fused(square, M::all(M::C::kGeluCubic[1]), M::all(M::C::kGeluLinear[1])));
    const V z = -a * slope;
    return M::times_sigmoid(x, kLimit, M::exp_parts(z, fused(-a, error, fused(-a, slope, -z))));
  }
};

#ifdef TENSORSPAN_FOR_AVX512
/// The table holds Taylor's series of Phi(-a) around each multiple of `kStep`. Two registers hold one term of all the
/// series.
struct NormalTable {
  static constexpr int kTerms = 8;
  static constexpr float kStep = 3.0f / 16;
  static constexpr float kLimit = 31.4f * kStep;

  alignas(64) float terms[kTerms][32];

  /// The derivatives are the density times Hermite's polynomials.
  NormalTable() {
    for (int i = 0; i < 32; ++i) {
      const double a = i * double{kStep};
      terms[0][i] = static_cast<float>(std::erfc(a / std::numbers::sqrt2) / 2);
      double factor = std::exp(-a * a / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
      double hermite = 1;
      double previous = 0;
      for (int k = 1; k < kTerms; ++k) {
        factor /= -k;
        terms[k][i] = static_cast<float>(factor * hermite);
        previous = std::exchange(hermite, a * hermite - (k - 1) * previous);
      }
    }
  }
};
#endif

struct Gelu {
  template <std::floating_point T>
  static T element(T x) {
    return static_cast<T>(0.5 * x * std::erfc(-x / std::numbers::sqrt2));
  }

  /// The result comes from the tail of the distribution, because 1 + erf cancels for negative x.
  template <typename M, typename V>
  [[gnu::always_inline]] static V vector(V x) {
    using T = typename M::Real;
    const V a = at_most(M::all(M::C::kNormalLimit), M::abs(x));
    const V half = a * T{-0.5};
    const V z = a * half;
    const V inverse = 1 / (a + 4);
    const V ratio = M::polynomial((a - 4) * inverse, M::C::kNormalTail) * inverse;
    const V tail = M::exp_parts(z, fused(a, half, -z)).times(a * ratio);
    return x < 0 ? fused(x, V{}, -tail) : x - tail;
  }

#ifdef TENSORSPAN_FOR_AVX512
  /// This loop takes half the steps of `vector`, to which it leaves only the far negative tail.
  static void float_loop(const std::byte* in, const std::byte*, const std::byte*, std::byte* out, int64_t count) {
    using M = Math<float>;
    static const NormalTable shared;
    // A copy that `out` cannot alias stays in registers.
    Floats terms[NormalTable::kTerms][2];
    std::memcpy(terms, shared.terms, sizeof(terms));
    for (int64_t i = 0; i < count; i += M::kLanes, in += sizeof(Floats), out += sizeof(Floats)) {
      const Floats x = _mm512_loadu_ps(in);
      const Floats a = at_most(M::all(NormalTable::kLimit), M::abs(x));
      const Floats rounded = fused(a, M::all(1 / NormalTable::kStep), M::all(M::kRounder));
      const Floats offset = fused(rounded - M::kRounder, M::all(-NormalTable::kStep), a);
      Floats sum{};
      for (int k = NormalTable::kTerms - 1; k >= 0; --k) {
        const Floats term = _mm512_permutex2var_ps(terms[k][0], _mm512_castps_si512(rounded), terms[k][1]);
        sum = k == NormalTable::kTerms - 1 ? term : fused(sum, offset, term);
      }
      Floats result = fused(-a, sum, at_least(M::all(-0.0f), x));
      if (any_above(M::all(-NormalTable::kLimit), x)) [[unlikely]]
        result = x < -NormalTable::kLimit ? vector<M>(x) : result;
      _mm512_storeu_ps(out, result);
    }
  }
#endif
};

struct Pow {
  template <typename T>
  static T element(T base, T exponent) {
    if constexpr (std::is_integral_v<T>) {
      if constexpr (std::is_signed_v<T>) {
        if (exponent < 0) {
          fail(Code::InvalidArgument, "pow: cannot raise the integer ", std::to_string(base), " to the negative power ",
               std::to_string(exponent), ". Convert it to a float first, with astype().");
        }
      }
      uint64_t result = 1;
      for (auto factor = static_cast<uint64_t>(base); exponent != 0; exponent /= 2, factor *= factor) {
        if (exponent % 2 != 0) result *= factor;
      }
      return static_cast<T>(result);
    } else {
      // The complex function gives NaN for 0 to the power of 0.
      return exponent == T{} ? T{1} : std::pow(base, exponent);
    }
  }

#ifndef TENSORSPAN_FOR_PORTABLE
  /// This loop finds e^(y log |x|) in doubles, whose spare bits absorb what the exponential magnifies. The rest of it
  /// is C's special cases.
  static void float_loop(const std::byte* bases, const std::byte* exponents, const std::byte*, std::byte* out,
                         int64_t count) {
    using M = Math<double>;
    auto* const results = reinterpret_cast<float*>(out);
    for (int64_t i = 0; i < count; i += M::kLanes) {
      const Doubles x = load_widened(reinterpret_cast<const float*>(bases) + i);
      const Doubles y = load_widened(reinterpret_cast<const float*>(exponents) + i);
      const Doubles log = M::log<6>(M::abs(x));
      // Bounding y keeps an infinite one from making NaN of a base of -1. Any y so large is even.
      const Doubles finite = at_least(M::all(-0x1p50), at_most(M::all(0x1p50), y));
      const Doubles rounded = finite + M::kRounder;
      const Doubles size = M::exp<8>(finite * log);
      const Doubles of_whole = M::real(M::bits(size) | (M::bits(x) & M::bits(rounded) << 63));
      const Doubles of_fraction = x < 0 ? (x > -M::Limits::infinity() ? M::all(M::Limits::quiet_NaN()) : size) : size;
      const Doubles result = rounded - M::kRounder == finite ? of_whole : of_fraction;
      store_narrowed(results + i, y == 0 ? M::all(1) : x == 1 ? x : result);
    }
  }
#endif
};

}  // namespace
}  // namespace tensorspan::elementwise
TENSORSPAN_END_KERNELS
