#include "core/matmul/kernels.h"

#ifdef TENSORSPAN_X86
#include <immintrin.h>

#include <algorithm>

namespace tensorspan::gemm {
namespace {

TENSORSPAN_BEGIN_AVX512

/// 24 sums, 4 vectors of b and a factor take 29 of the 32 registers. A block of b is 512 KiB.
struct Sizes {
  static constexpr int kRows = 6;
  static constexpr int kVectors = 4;
  static constexpr int kDotRows = 4;
  static constexpr int64_t kBlockDepth = 512;
  static constexpr int64_t kBlockRowBytes = 1024;
};

uint16_t first(int64_t count) { return static_cast<uint16_t>((1U << count) - 1); }

// The totals take halves with the masked form: GCC 12 warns of the undefined vector inside the plain one.
template <typename T>
struct Lanes;

template <>
struct Lanes<float> : Sizes {
  using Item = float;
  using Vector = __m512;
  static constexpr int kLanes = 16;

  static Vector splat(Item value) { return _mm512_set1_ps(value); }
  static Vector load(const Item* in) { return _mm512_loadu_ps(in); }
  static void store(Item* out, Vector v) { _mm512_storeu_ps(out, v); }
  static Vector load_first(const Item* in, int64_t count) { return _mm512_maskz_loadu_ps(first(count), in); }
  static void store_first(Item* out, Vector v, int64_t count) { _mm512_mask_storeu_ps(out, first(count), v); }
  static Vector multiply_add(Vector a, Vector b, Vector sum) { return _mm512_fmadd_ps(a, b, sum); }
  static Item total(Vector v) {
    const __m256 eight = _mm512_maskz_extractf32x8_ps(0xFF, v, 0) + _mm512_maskz_extractf32x8_ps(0xFF, v, 1);
    const __m128 four = _mm256_castps256_ps128(eight) + _mm256_extractf128_ps(eight, 1);
    const __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
  }
  static void interleave(Vector a, Vector b, Vector& low, Vector& high) {
    const __m512i order = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    low = _mm512_permutex2var_ps(a, order, b);
    high = _mm512_permutex2var_ps(a, _mm512_add_epi32(order, _mm512_set1_epi32(8)), b);
  }
};

template <>
struct Lanes<double> : Sizes {
  using Item = double;
  using Vector = __m512d;
  static constexpr int kLanes = 8;

  static Vector splat(Item value) { return _mm512_set1_pd(value); }
  static Vector load(const Item* in) { return _mm512_loadu_pd(in); }
  static void store(Item* out, Vector v) { _mm512_storeu_pd(out, v); }
  static Vector load_first(const Item* in, int64_t count) { return _mm512_maskz_loadu_pd(first(count), in); }
  static void store_first(Item* out, Vector v, int64_t count) { _mm512_mask_storeu_pd(out, first(count), v); }
  static Vector multiply_add(Vector a, Vector b, Vector sum) { return _mm512_fmadd_pd(a, b, sum); }
  static Item total(Vector v) {
    const __m256d four = _mm512_maskz_extractf64x4_pd(0xF, v, 0) + _mm512_maskz_extractf64x4_pd(0xF, v, 1);
    const __m128d two = _mm256_castpd256_pd128(four) + _mm256_extractf128_pd(four, 1);
    return two[0] + two[1];
  }
  static void interleave(Vector a, Vector b, Vector& low, Vector& high) {
    low = _mm512_permutex2var_pd(a, _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11), b);
    high = _mm512_permutex2var_pd(a, _mm512_setr_epi64(4, 12, 5, 13, 6, 14, 7, 15), b);
  }
};

#include "core/matmul/loops.h"

TENSORSPAN_END_TARGET

}  // namespace

template <typename T>
const Kernels<T>& avx512_kernels() {
  return kKernels<Lanes<T>>;
}

template const Kernels<float>& avx512_kernels();
template const Kernels<double>& avx512_kernels();

}  // namespace tensorspan::gemm
#endif
