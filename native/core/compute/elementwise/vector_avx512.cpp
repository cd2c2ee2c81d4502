#include "core/cpu/isa.h"

#ifdef TENSORSPAN_X86
#include <immintrin.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <utility>

#include "core/compute/elementwise/kernels.h"
#include "core/compute/elementwise/series.h"

TENSORSPAN_BEGIN_AVX512
namespace tensorspan::elementwise::avx512 {
namespace {

using Floats = float __attribute__((vector_size(64)));
using Doubles = double __attribute__((vector_size(64)));
using FloatBits = uint32_t __attribute__((vector_size(64)));
using DoubleBits = uint64_t __attribute__((vector_size(64)));

// The forms without a mask make GCC 12 warn about its own header.
constexpr __mmask16 kAll16 = 0xFFFF;
constexpr __mmask8 kAll8 = 0xFF;

Floats fused(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
Doubles fused(Doubles a, Doubles b, Doubles c) { return _mm512_fmadd_pd(a, b, c); }

Floats root(Floats x) { return _mm512_maskz_sqrt_ps(kAll16, x); }
Doubles root(Doubles x) { return _mm512_maskz_sqrt_pd(kAll8, x); }

/// These keep a NaN in `x`.
Floats at_least(Floats limit, Floats x) { return _mm512_maskz_max_ps(kAll16, limit, x); }
Floats at_most(Floats limit, Floats x) { return _mm512_maskz_min_ps(kAll16, limit, x); }
Doubles at_least(Doubles limit, Doubles x) { return _mm512_maskz_max_pd(kAll8, limit, x); }
Doubles at_most(Doubles limit, Doubles x) { return _mm512_maskz_min_pd(kAll8, limit, x); }

bool any_above(Floats x, Floats limit) { return _mm512_cmp_ps_mask(x, limit, _CMP_GT_OQ) != 0; }
bool any_above(Doubles x, Doubles limit) { return _mm512_cmp_pd_mask(x, limit, _CMP_GT_OQ) != 0; }

/// x 2^n, for a whole `n`.
Floats scale(Floats x, Floats n) { return _mm512_maskz_scalef_ps(kAll16, x, n); }
Doubles scale(Doubles x, Doubles n) { return _mm512_maskz_scalef_pd(kAll8, x, n); }

Doubles load_widened(const float* in) { return _mm512_maskz_cvtps_pd(kAll8, _mm256_loadu_ps(in)); }
void store_narrowed(float* out, Doubles x) { _mm256_storeu_ps(out, _mm512_maskz_cvtpd_ps(kAll8, x)); }

}  // namespace

#include "core/compute/elementwise/vector_math.h"

namespace {

/// Taylor's series of Phi(-a) around each multiple of `kStep`. Two registers hold one term of all the series.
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

/// Takes half the steps of the general form, which it leaves only the far negative tail.
void tabulated_gelu(const std::byte* in, const std::byte*, const std::byte*, std::byte* out, int64_t count) {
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
      result = x < -NormalTable::kLimit ? M::gelu(x) : result;
    _mm512_storeu_ps(out, result);
  }
}

}  // namespace

Kernel function_kernel(Unary op, DType dtype) {
  if (op == Unary::Gelu && dtype == DType::Float32) return tabulated_gelu;
  return dtype == DType::Float32 ? Math<float>::find(op) : Math<double>::find(op);
}

Kernel float_power_kernel() { return float_power; }

}  // namespace tensorspan::elementwise::avx512
TENSORSPAN_END_TARGET
#endif
