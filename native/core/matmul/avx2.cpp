#include "core/matmul/kernels.h"

#ifdef TENSORSPAN_X86
#include <immintrin.h>

#include <algorithm>

namespace tensorspan::gemm {
namespace {

TENSORSPAN_BEGIN_AVX2

/// 12 sums, 2 vectors of b and a factor take 15 of the 16 registers. A block of b is 192 KiB.
struct Sizes {
  static constexpr int kRows = 6;
  static constexpr int kVectors = 2;
  static constexpr int kDotRows = 3;
  static constexpr int64_t kBlockDepth = 384;
  static constexpr int64_t kBlockRowBytes = 512;
};

/// Selects the first `count` words of 32 bits.
__m256i first_words(int64_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

template <typename T>
struct Lanes;

template <>
struct Lanes<float> : Sizes {
  using Item = float;
  using Vector = __m256;
  static constexpr int kLanes = 8;

  static Vector splat(Item value) { return _mm256_set1_ps(value); }
  static Vector load(const Item* in) { return _mm256_loadu_ps(in); }
  static void store(Item* out, Vector v) { _mm256_storeu_ps(out, v); }
  static Vector load_first(const Item* in, int64_t count) { return _mm256_maskload_ps(in, first_words(count)); }
  static void store_first(Item* out, Vector v, int64_t count) { _mm256_maskstore_ps(out, first_words(count), v); }
  static Vector multiply_add(Vector a, Vector b, Vector sum) { return _mm256_fmadd_ps(a, b, sum); }
  static Item total(Vector v) {
    const __m128 four = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    const __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
  }
  static void interleave(Vector a, Vector b, Vector& low, Vector& high) {
    low = _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20);
    high = _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31);
  }
};

template <>
struct Lanes<double> : Sizes {
  using Item = double;
  using Vector = __m256d;
  static constexpr int kLanes = 4;

  static Vector splat(Item value) { return _mm256_set1_pd(value); }
  static Vector load(const Item* in) { return _mm256_loadu_pd(in); }
  static void store(Item* out, Vector v) { _mm256_storeu_pd(out, v); }
  static Vector load_first(const Item* in, int64_t count) { return _mm256_maskload_pd(in, first_words(2 * count)); }
  static void store_first(Item* out, Vector v, int64_t count) { _mm256_maskstore_pd(out, first_words(2 * count), v); }
  static Vector multiply_add(Vector a, Vector b, Vector sum) { return _mm256_fmadd_pd(a, b, sum); }
  static Item total(Vector v) {
    const __m128d two = _mm256_castpd256_pd128(v) + _mm256_extractf128_pd(v, 1);
    return two[0] + two[1];
  }
  static void interleave(Vector a, Vector b, Vector& low, Vector& high) {
    low = _mm256_permute2f128_pd(_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b), 0x20);
    high = _mm256_permute2f128_pd(_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b), 0x31);
  }
};

#include "core/matmul/loops.h"

TENSORSPAN_END_TARGET

}  // namespace

template <typename T>
const Kernels<T>& avx2_kernels() {
  return kKernels<Lanes<T>>;
}

template const Kernels<float>& avx2_kernels();
template const Kernels<double>& avx2_kernels();

}  // namespace tensorspan::gemm
#endif
