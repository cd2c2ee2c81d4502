#pragma once

#include <immintrin.h>
#include <cstdint>

#include "core/cpu/kernel_target.h"

// These are the vector types of AVX-512, and the few operations on them that need intrinsics.
TENSORSPAN_BEGIN_KERNELS
namespace tensorspan::elementwise {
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

/// These four keep a NaN in `x`.
Floats at_least(Floats limit, Floats x) { return _mm512_maskz_max_ps(kAll16, limit, x); }
Floats at_most(Floats limit, Floats x) { return _mm512_maskz_min_ps(kAll16, limit, x); }
Doubles at_least(Doubles limit, Doubles x) { return _mm512_maskz_max_pd(kAll8, limit, x); }
Doubles at_most(Doubles limit, Doubles x) { return _mm512_maskz_min_pd(kAll8, limit, x); }

bool any_above(Floats x, Floats limit) { return _mm512_cmp_ps_mask(x, limit, _CMP_GT_OQ) != 0; }
bool any_above(Doubles x, Doubles limit) { return _mm512_cmp_pd_mask(x, limit, _CMP_GT_OQ) != 0; }

/// Gives x 2^n, for a whole `n`.
Floats scale(Floats x, Floats n) { return _mm512_maskz_scalef_ps(kAll16, x, n); }
Doubles scale(Doubles x, Doubles n) { return _mm512_maskz_scalef_pd(kAll8, x, n); }

Doubles load_widened(const float* in) { return _mm512_maskz_cvtps_pd(kAll8, _mm256_loadu_ps(in)); }
void store_narrowed(float* out, Doubles x) { _mm256_storeu_ps(out, _mm512_maskz_cvtpd_ps(kAll8, x)); }

}  // namespace
}  // namespace tensorspan::elementwise
TENSORSPAN_END_KERNELS
