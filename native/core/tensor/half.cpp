#include "core/tensor/half.h"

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

TENSORSPAN_BEGIN_AVX2

__m256 without_payloads(__m256 values) {
  const __m256 is_nan = _mm256_cmp_ps(values, values, _CMP_UNORD_Q);
  values = _mm256_andnot_ps(_mm256_and_ps(is_nan, _mm256_castsi256_ps(_mm256_set1_epi32(kPayload))), values);
  return _mm256_or_ps(_mm256_and_ps(is_nan, _mm256_castsi256_ps(_mm256_set1_epi32(kQuiet))), values);
}

void decode_eight(const std::byte* in, std::byte* out) {
  const __m256 values = _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(in)));
  _mm256_storeu_ps(reinterpret_cast<float*>(out), without_payloads(values));
}

void encode_eight(const std::byte* in, std::byte* out) {
  const __m256 values = without_payloads(_mm256_loadu_ps(reinterpret_cast<const float*>(in)));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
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

void decode_avx512(const std::byte* in, int64_t count, std::byte* out) {
  for (; count >= 16; count -= 16, in += 32, out += 64) {
    const __m256i halves = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(in));
    _mm512_storeu_ps(out, without_payloads(_mm512_maskz_cvtph_ps(kAll, halves)));
  }
  by_eights<decode_eight, 2, 4>(in, count, out);
}

void encode_avx512(const std::byte* in, int64_t count, std::byte* out) {
  for (; count >= 16; count -= 16, in += 64, out += 32) {
    const __m512 values = without_payloads(_mm512_loadu_ps(in));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out),
                        _mm512_maskz_cvtps_ph(kAll, values, _MM_FROUND_TO_NEAREST_INT));
  }
  by_eights<encode_eight, 4, 2>(in, count, out);
}

TENSORSPAN_END_TARGET

Converter::Pass choose(Converter::Pass avx2, Converter::Pass avx512) {
  return active_isa() == Isa::Avx512 ? avx512 : active_isa() == Isa::Avx2 ? avx2 : nullptr;
}

}  // namespace

Converter::Pass half_decoder() { return choose(by_eights<decode_eight, 2, 4>, decode_avx512); }
Converter::Pass half_encoder() { return choose(by_eights<encode_eight, 4, 2>, encode_avx512); }
#else
Converter::Pass half_decoder() { return nullptr; }
Converter::Pass half_encoder() { return nullptr; }
#endif

}  // namespace tensorspan
