#pragma once

// This header has all that decode.h and products.h need, since nothing may be included under a target's pragma.
#include <cstring>
#include <type_traits>
#include <utility>

#include "core/quant/matmul/packings.h"

// GCC 12 warns about the vectors that its own intrinsics leave undefined.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#define TENSORSPAN_KERNEL_INLINE [[gnu::always_inline]] inline
#define TENSORSPAN_UNROLLED _Pragma("GCC unroll 16")

namespace tensorspan::packed {

template <typename T>
T read(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

TENSORSPAN_KERNEL_INLINE __m128i load_16_bytes(const std::byte* at) {
  return _mm_loadu_si128(reinterpret_cast<const __m128i*>(at));
}

/// A prefetch never faults, so it may point past the weights.
template <int Bytes>
TENSORSPAN_KERNEL_INLINE void prefetch(const std::byte* from, size_t distance) {
  const uintptr_t start = reinterpret_cast<uintptr_t>(from) + distance;
  TENSORSPAN_UNROLLED
  for (int at = 0; at < Bytes; at += 64) __builtin_prefetch(reinterpret_cast<const void*>(start + at));
}

}  // namespace tensorspan::packed
