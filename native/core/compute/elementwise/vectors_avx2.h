#pragma once

#include <immintrin.h>
#include <cstdint>

#include "core/cpu/kernel_target.h"

// These are the vector types of AVX2, and the few operations on them that need intrinsics.
TENSORSPAN_BEGIN_KERNELS
namespace tensorspan::elementwise {
namespace {

using Floats = float __attribute__((vector_size(32)));
using Doubles = double __attribute__((vector_size(32)));
using FloatBits = uint32_t __attribute__((vector_size(32)));
using DoubleBits = uint64_t __attribute__((vector_size(32)));

Floats fused(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
Doubles fused(Doubles a, Doubles b, Doubles c) { return _mm256_fmadd_pd(a, b, c); }

Floats root(Floats x) { return _mm256_sqrt_ps(x); }
Doubles root(Doubles x) { return _mm256_sqrt_pd(x); }

/// These four keep a NaN in `x`.
Floats at_least(Floats limit, Floats x) { return _mm256_max_ps(limit, x); }
Floats at_most(Floats limit, Floats x) { return _mm256_min_ps(limit, x); }
Doubles at_least(Doubles limit, Doubles x) { return _mm256_max_pd(limit, x); }
Doubles at_most(Doubles limit, Doubles x) { return _mm256_min_pd(limit, x); }

bool any_above(Floats x, Floats limit) { return _mm256_movemask_ps(_mm256_cmp_ps(x, limit, _CMP_GT_OQ)) != 0; }
bool any_above(Doubles x, Doubles limit) { return _mm256_movemask_pd(_mm256_cmp_pd(x, limit, _CMP_GT_OQ)) != 0; }

/// Gives x 2^n, for a whole `n`. It takes two factors, because 2^n alone may be out of range. The sum leaves n and both
/// of their biases in the low bits.
Floats scale(Floats x, Floats n) {
  const auto both = reinterpret_cast<FloatBits>(n + (0x1p23f + 2 * 127));
  const FloatBits first = both >> 1;
  return x * reinterpret_cast<Floats>(first << 23) * reinterpret_cast<Floats>((both - first) << 23);
}

Doubles scale(Doubles x, Doubles n) {
  const auto both = reinterpret_cast<DoubleBits>(n + (0x1p52 + 2 * 1023));
  const DoubleBits first = both >> 1;
  return x * reinterpret_cast<Doubles>(first << 52) * reinterpret_cast<Doubles>((both - first) << 52);
}

Doubles load_widened(const float* in) { return _mm256_cvtps_pd(_mm_loadu_ps(in)); }
void store_narrowed(float* out, Doubles x) { _mm_storeu_ps(out, _mm256_cvtpd_ps(x)); }

}  // namespace
}  // namespace tensorspan::elementwise
TENSORSPAN_END_KERNELS
