#include "core/quant/codec/codec.h"

#ifdef TENSORSPAN_X86
#include <immintrin.h>

TENSORSPAN_BEGIN_AVX2
namespace tensorspan::quant {
namespace {

constexpr size_t kLanes = 8;
using Floats [[gnu::vector_size(32)]] = float;

inline Floats lesser(Floats a, Floats b) { return _mm256_min_ps(a, b); }
inline Floats greater(Floats a, Floats b) { return _mm256_max_ps(a, b); }

inline void widen(Bytes codes, Floats* out) {
  const auto all = reinterpret_cast<__m128i>(codes);
  out[0] = _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(all));
  out[1] = _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_srli_si128(all, 8)));
}

inline Bytes look_up(Bytes table, Bytes indices) {
  return reinterpret_cast<Bytes>(
      _mm_shuffle_epi8(reinterpret_cast<__m128i>(table), reinterpret_cast<__m128i>(indices)));
}

#include "core/quant/codec/kernels.h"

}  // namespace

constinit const Codecs kAvx2Codecs{kRows, is_within};

}  // namespace tensorspan::quant
TENSORSPAN_END_TARGET
#endif
