#pragma once

#include <bit>

#include "core/cpu/kernel_target.h"
#include "core/quant/codec/codec.h"

#ifndef TENSORSPAN_FOR_PORTABLE
#include <immintrin.h>
#endif

// The codecs are written in these operations on vectors. Each instruction set defines:
//
// - `Floats`, a vector of `kLanes` floats;
// - `lesser(a, b)` and `greater(a, b)`, which give `b` where either is NaN;
// - `widen(codes, out)`, which converts 16 signed bytes to floats;
// - `look_up(table, indices)`, for indices under 16.
TENSORSPAN_BEGIN_KERNELS
namespace tensorspan::quant {
namespace {

#if defined(TENSORSPAN_FOR_AVX512)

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

#elif defined(TENSORSPAN_FOR_AVX2)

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

#else

constexpr size_t kLanes = 4;
using Floats [[gnu::vector_size(16)]] = float;

inline Floats lesser(Floats a, Floats b) { return a < b ? a : b; }
inline Floats greater(Floats a, Floats b) { return a > b ? a : b; }

inline void widen(Bytes codes, Floats* out) {
  int8_t narrow[16];
  float wide[16];
  std::memcpy(narrow, &codes, sizeof narrow);
#pragma GCC unroll 1
  for (size_t i = 0; i < 16; ++i) wide[i] = narrow[i];
  std::memcpy(out, wide, sizeof wide);
}

inline Bytes look_up(Bytes table, Bytes indices) {
  Bytes found{};
  for (size_t i = 0; i < 16; ++i) found[i] = table[indices[i]];
  return found;
}

#endif

using Ints [[gnu::vector_size(sizeof(Floats))]] = int32_t;

inline Floats splat(float value) { return value - Floats{}; }

inline Floats load_floats(const float* from) {
  Floats values;
  std::memcpy(&values, from, sizeof values);
  return values;
}

/// NaN gives `low`, so the result can always be converted to an integer.
inline Floats clamp(Floats values, Floats low, Floats high) { return lesser(greater(values, low), high); }

/// Ties to even, for magnitudes under 2^22.
inline Floats nearest(Floats values) { return (values + 0x1.8p23f) - 0x1.8p23f; }

/// The bits of floats without their sign are ordered as the magnitudes are, with NaN last.
inline int32_t largest_magnitude_bits(const float* values, size_t count) {
  int32_t largest = 0;
  for (size_t i = 0; i < count; ++i) {
    int32_t bits;
    std::memcpy(&bits, values + i, sizeof bits);
    bits &= 0x7fffffff;
    largest = bits > largest ? bits : largest;
  }
  return largest;
}

inline Bytes load_bytes(const void* from) {
  Bytes bytes;
  std::memcpy(&bytes, from, sizeof bytes);
  return bytes;
}

/// Gives `width` bits of each of 16 bytes, from bit `first`.
inline Bytes field(const uint8_t* from, size_t first, unsigned width) {
  using Pairs [[gnu::vector_size(16)]] = uint16_t;
  const Pairs shifted = reinterpret_cast<Pairs>(load_bytes(from)) >> static_cast<int>(first);
  const auto mask = static_cast<uint8_t>((1u << width) - 1);
  return reinterpret_cast<Bytes>(shifted) & mask;
}

}  // namespace
}  // namespace tensorspan::quant
TENSORSPAN_END_KERNELS
