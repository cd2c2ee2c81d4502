#include "core/quant/codec/codec.h"

#ifdef TENSORSPAN_X86
#include <immintrin.h>

TENSORSPAN_BEGIN_AVX512
namespace tensorspan::quant {
namespace {

constexpr size_t kLanes = 16;
using Floats [[gnu::vector_size(64)]] = float;

/// GCC 12 warns of an uninitialized value in the intrinsics that have no mask.
constexpr __mmask16 kAll = 0xffff;

inline Floats lesser(Floats a, Floats b) { return _mm512_maskz_min_ps(kAll, a, b); }
inline Floats greater(Floats a, Floats b) { return _mm512_maskz_max_ps(kAll, a, b); }

inline void widen(Bytes codes, Floats* out) {
  *out = _mm512_maskz_cvtepi32_ps(kAll, _mm512_maskz_cvtepi8_epi32(kAll, reinterpret_cast<__m128i>(codes)));
}

inline Bytes look_up(Bytes table, Bytes indices) {
  return reinterpret_cast<Bytes>(
      _mm_shuffle_epi8(reinterpret_cast<__m128i>(table), reinterpret_cast<__m128i>(indices)));
}

#include "core/quant/codec/kernels.h"

}  // namespace

constinit const Codecs kAvx512Codecs{kRows, is_within};

}  // namespace tensorspan::quant
TENSORSPAN_END_TARGET
#endif
