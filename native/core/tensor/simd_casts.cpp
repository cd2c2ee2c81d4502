#include "core/tensor/simd_casts.h"

#include <cstring>

#include "core/cpu/isa.h"

#ifdef TENSORSPAN_X86
#include <immintrin.h>
#endif

namespace tensorspan {

#ifdef TENSORSPAN_X86
namespace {

constexpr int kPayload = 0x003FFFFF;
constexpr int kQuiet = 0x00400000;
// The processor's conversions make every NaN quiet. As an integer, a quiet NaN is then at least the one of its sign
// that has no payload, and any number is less. So two minimums drop payloads: a signed one, and an unsigned one.
constexpr int kNaN32 = 0x7FC00000;
constexpr int kNegativeNaN32 = kNaN32 | INT32_MIN;
constexpr short kNaN16 = 0x7E00;
constexpr short kNegativeNaN16 = kNaN16 | INT16_MIN;
/// Adding this, and the lowest bit that is kept, rounds a float's upper half to nearest with ties to even.
constexpr int kJustUnderHalf = 0x7FFF;
constexpr float kPastInt32 = 0x1p31f;

TENSORSPAN_BEGIN_AVX2

__m256 without_payloads(__m256 values) {
  const __m256 is_nan = _mm256_cmp_ps(values, values, _CMP_UNORD_Q);
  values = _mm256_andnot_ps(_mm256_and_ps(is_nan, _mm256_castsi256_ps(_mm256_set1_epi32(kPayload))), values);
  return _mm256_or_ps(_mm256_and_ps(is_nan, _mm256_castsi256_ps(_mm256_set1_epi32(kQuiet))), values);
}

void eight_from_float16(const std::byte* in, std::byte* out) {
  __m256i bits = _mm256_castps_si256(_mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(in))));
  bits = _mm256_min_epu32(_mm256_min_epi32(bits, _mm256_set1_epi32(kNaN32)), _mm256_set1_epi32(kNegativeNaN32));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), bits);
}

void eight_to_float16(const std::byte* in, std::byte* out) {
  __m128i bits = _mm256_cvtps_ph(_mm256_loadu_ps(reinterpret_cast<const float*>(in)), _MM_FROUND_TO_NEAREST_INT);
  bits = _mm_min_epu16(_mm_min_epi16(bits, _mm_set1_epi16(kNaN16)), _mm_set1_epi16(kNegativeNaN16));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(out), bits);
}

void eight_to_bfloat16(const std::byte* in, std::byte* out) {
  const __m256i bits = _mm256_castps_si256(without_payloads(_mm256_loadu_ps(reinterpret_cast<const float*>(in))));
  const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
  const __m256i rounded = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(kJustUnderHalf)), odd);
  const __m256i halves = _mm256_srli_epi32(rounded, 16);
  _mm_storeu_si128(reinterpret_cast<__m128i*>(out),
                   _mm_packus_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
}

/// The instruction gives the least integer for NaN and whatever is out of range. Its complement is the greatest.
void eight_to_int32(const std::byte* in, std::byte* out) {
  const __m256 values = _mm256_loadu_ps(reinterpret_cast<const float*>(in));
  const __m256 numbers = _mm256_and_ps(values, _mm256_cmp_ps(values, values, _CMP_ORD_Q));
  const __m256 is_past = _mm256_cmp_ps(values, _mm256_set1_ps(kPastInt32), _CMP_GE_OQ);
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(out),
                      _mm256_xor_si256(_mm256_cvttps_epi32(numbers), _mm256_castps_si256(is_past)));
}

template <auto Eight, int64_t InItem, int64_t OutItem>
void by_eights(const std::byte* in, int64_t count, std::byte* out) {
  for (; count >= 8; count -= 8, in += 8 * InItem, out += 8 * OutItem) Eight(in, out);
  if (count == 0) return;
  std::byte from[8 * InItem]{};
  std::byte to[8 * OutItem];
  std::memcpy(from, in, static_cast<size_t>(count * InItem));
  Eight(from, to);
  std::memcpy(out, to, static_cast<size_t>(count * OutItem));
}

TENSORSPAN_END_TARGET
TENSORSPAN_BEGIN_AVX512

// The forms without a mask make GCC 12 warn about its own header.
constexpr __mmask16 kAll = 0xFFFF;

__m512 without_payloads(__m512 values) {
  constexpr int kClearThenSet = 0xBA;  // (a & ~b) | c
  const __mmask16 is_nan = _mm512_cmp_ps_mask(values, values, _CMP_UNORD_Q);
  return _mm512_castsi512_ps(_mm512_mask_ternarylogic_epi32(
      _mm512_castps_si512(values), is_nan, _mm512_set1_epi32(kPayload), _mm512_set1_epi32(kQuiet), kClearThenSet));
}

void from_float16_avx512(const std::byte* in, int64_t count, std::byte* out) {
#pragma GCC unroll 4
  for (; count >= 16; count -= 16, in += 32, out += 64) {
    const __m256i halves = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(in));
    __m512i bits = _mm512_castps_si512(_mm512_maskz_cvtph_ps(kAll, halves));
    bits = _mm512_maskz_min_epi32(kAll, bits, _mm512_set1_epi32(kNaN32));
    _mm512_storeu_si512(out, _mm512_maskz_min_epu32(kAll, bits, _mm512_set1_epi32(kNegativeNaN32)));
  }
  by_eights<eight_from_float16, 2, 4>(in, count, out);
}

void to_float16_avx512(const std::byte* in, int64_t count, std::byte* out) {
#pragma GCC unroll 4
  for (; count >= 16; count -= 16, in += 64, out += 32) {
    __m256i bits = _mm512_maskz_cvtps_ph(kAll, _mm512_loadu_ps(in), _MM_FROUND_TO_NEAREST_INT);
    bits = _mm256_min_epu16(_mm256_min_epi16(bits, _mm256_set1_epi16(kNaN16)), _mm256_set1_epi16(kNegativeNaN16));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), bits);
  }
  by_eights<eight_to_float16, 4, 2>(in, count, out);
}

/// Gives each value's bfloat16 in the upper half of its lane.
__m512i rounded_to_bfloat16(__m512 values) {
  const __m512i bits = _mm512_castps_si512(without_payloads(values));
  const __mmask16 is_odd = _mm512_test_epi32_mask(bits, _mm512_set1_epi32(1 << 16));
  const __m512i rounded = _mm512_add_epi32(bits, _mm512_set1_epi32(kJustUnderHalf));
  return _mm512_mask_add_epi32(rounded, is_odd, bits, _mm512_set1_epi32(kJustUnderHalf + 1));
}

void to_bfloat16_avx512(const std::byte* in, int64_t count, std::byte* out) {
  const __m512i upper_halves = _mm512_set_epi16(63, 61, 59, 57, 55, 53, 51, 49, 47, 45, 43, 41, 39, 37, 35, 33,  //
                                                31, 29, 27, 25, 23, 21, 19, 17, 15, 13, 11, 9, 7, 5, 3, 1);
  for (; count >= 32; count -= 32, in += 128, out += 64) {
    const __m512i first = rounded_to_bfloat16(_mm512_loadu_ps(in));
    const __m512i second = rounded_to_bfloat16(_mm512_loadu_ps(in + 64));
    _mm512_storeu_si512(out, _mm512_permutex2var_epi16(first, upper_halves, second));
  }
  by_eights<eight_to_bfloat16, 4, 2>(in, count, out);
}

void to_int32_avx512(const std::byte* in, int64_t count, std::byte* out) {
  for (; count >= 16; count -= 16, in += 64, out += 64) {
    const __m512 values = _mm512_loadu_ps(in);
    const __m512i whole = _mm512_maskz_cvttps_epi32(_mm512_cmp_ps_mask(values, values, _CMP_ORD_Q), values);
    const __mmask16 is_past = _mm512_cmp_ps_mask(values, _mm512_set1_ps(kPastInt32), _CMP_GE_OQ);
    _mm512_storeu_si512(out, _mm512_mask_mov_epi32(whole, is_past, _mm512_set1_epi32(INT32_MAX)));
  }
  by_eights<eight_to_int32, 4, 4>(in, count, out);
}

TENSORSPAN_END_TARGET

}  // namespace

SimdCasts simd_casts() {
  const Isa isa = active_isa();
  if (isa == Isa::Avx512) return {from_float16_avx512, to_float16_avx512, to_bfloat16_avx512, to_int32_avx512};
  if (isa == Isa::Portable) return {};
  return {by_eights<eight_from_float16, 2, 4>, by_eights<eight_to_float16, 4, 2>, by_eights<eight_to_bfloat16, 4, 2>,
          by_eights<eight_to_int32, 4, 4>};
}
#else
SimdCasts simd_casts() { return {}; }
#endif

}  // namespace tensorspan
