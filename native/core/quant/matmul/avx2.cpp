#include "core/cpu/isa.h"

#ifdef TENSORSPAN_X86
#include "core/quant/matmul/x86.h"

namespace tensorspan::packed {
namespace {

TENSORSPAN_BEGIN_AVX2

constexpr size_t kLanes = 8;
constexpr size_t kStrips = 2;
constexpr size_t kFloatTileHeight = 3;

using Ints = int32_t __attribute__((vector_size(32)));
using Floats = float __attribute__((vector_size(32)));

TENSORSPAN_KERNEL_INLINE __m256i raw(Ints value) { return reinterpret_cast<__m256i>(value); }
TENSORSPAN_KERNEL_INLINE Ints ints(__m256i value) { return reinterpret_cast<Ints>(value); }

template <typename Vector>
TENSORSPAN_KERNEL_INLINE Vector load(const void* at) {
  return reinterpret_cast<Vector>(_mm256_loadu_si256(static_cast<const __m256i*>(at)));
}

TENSORSPAN_KERNEL_INLINE Ints repeat(int32_t value) { return ints(_mm256_set1_epi32(value)); }
TENSORSPAN_KERNEL_INLINE Floats repeat(float value) { return _mm256_set1_ps(value); }
TENSORSPAN_KERNEL_INLINE Floats to_floats(Ints value) { return _mm256_cvtepi32_ps(raw(value)); }
TENSORSPAN_KERNEL_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
TENSORSPAN_KERNEL_INLINE Floats even_lanes(Floats value) { return _mm256_moveldup_ps(value); }
TENSORSPAN_KERNEL_INLINE Floats odd_lanes(Floats value) { return _mm256_movehdup_ps(value); }
TENSORSPAN_KERNEL_INLINE Floats load_halves(const std::byte* at) { return _mm256_cvtph_ps(load_16_bytes(at)); }

TENSORSPAN_KERNEL_INLINE float sum_of(Floats value) {
  __m128 sum = _mm256_castps256_ps128(value) + _mm256_extractf128_ps(value, 1);
  sum += _mm_movehl_ps(sum, sum);
  return sum[0] + sum[1];
}

TENSORSPAN_KERNEL_INLINE Ints widen_signed(const std::byte* at) {
  return ints(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(read<int64_t>(at))));
}

TENSORSPAN_KERNEL_INLINE Floats repeat_half(uint16_t bits) {
  return _mm256_cvtph_ps(_mm_set1_epi16(static_cast<int16_t>(bits)));
}

TENSORSPAN_KERNEL_INLINE Floats repeat_halves(uint32_t bits) {
  return _mm256_cvtph_ps(_mm_set1_epi32(static_cast<int32_t>(bits)));
}

/// Each lane's low byte is the one of the 16 at `at` that `picks` names.
TENSORSPAN_KERNEL_INLINE Ints pick_bytes(const std::byte* at, Ints picks) {
  return ints(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_16_bytes(at)), raw(picks)));
}

/// A negative count shifts up.
template <const PerLane& Counts, size_t First>
TENSORSPAN_KERNEL_INLINE Ints shift_down(Ints value) {
  static constexpr PerLane kUp = per_lane([](int l) { return std::max(-Counts[l], 0); });
  static constexpr PerLane kDown = per_lane([](int l) { return std::max(Counts[l], 0); });
  if constexpr (kUp != PerLane{}) value = ints(_mm256_sllv_epi32(raw(value), load<__m256i>(kUp.data() + First)));
  if constexpr (kDown != PerLane{}) value = ints(_mm256_srlv_epi32(raw(value), load<__m256i>(kDown.data() + First)));
  return value;
}

/// Transposes 4 by 4, within each half of the vectors.
TENSORSPAN_KERNEL_INLINE void transpose_halves(const Ints* rows, Ints* out) {
  const __m256i low_top = _mm256_unpacklo_epi32(raw(rows[0]), raw(rows[1]));
  const __m256i high_top = _mm256_unpackhi_epi32(raw(rows[0]), raw(rows[1]));
  const __m256i low_bottom = _mm256_unpacklo_epi32(raw(rows[2]), raw(rows[3]));
  const __m256i high_bottom = _mm256_unpackhi_epi32(raw(rows[2]), raw(rows[3]));
  out[0] = ints(_mm256_unpacklo_epi64(low_top, low_bottom));
  out[1] = ints(_mm256_unpackhi_epi64(low_top, low_bottom));
  out[2] = ints(_mm256_unpacklo_epi64(high_top, high_bottom));
  out[3] = ints(_mm256_unpackhi_epi64(high_top, high_bottom));
}

/// Lane l of `out[j]` is bytes 4 j to 4 j + 3 of that lane's 16.
template <const Field& Of, size_t First>
TENSORSPAN_KERNEL_INLINE void gather_quads(const std::byte* span, Ints (&out)[4]) {
  Ints pieces[4];
  TENSORSPAN_UNROLLED
  for (size_t i = 0; i < 4; ++i) {
    const __m128i low = load_16_bytes(span + Of.offsets[First + i]);
    pieces[i] = ints(_mm256_set_m128i(load_16_bytes(span + Of.offsets[First + i + 4]), low));
  }
  transpose_halves(pieces, out);
}

template <const PerLane& Offsets, size_t First>
TENSORSPAN_KERNEL_INLINE __m128i pick_words(const std::byte* span) {
  // Two lanes share a block, and read either the same word or neighbours.
  constexpr const int* kAt = Offsets.data() + First;
  const __m128i pairs = _mm_setr_epi32(read<int32_t>(span + kAt[0]), read<int32_t>(span + kAt[2]),
                                       read<int32_t>(span + kAt[4]), read<int32_t>(span + kAt[6]));
  if constexpr (kAt[0] != kAt[1]) return pairs;
  return _mm_shuffle_epi8(pairs, _mm_setr_epi8(0, 1, 0, 1, 4, 5, 4, 5, 8, 9, 8, 9, 12, 13, 12, 13));
}

template <const PerLane& Offsets, size_t First, int SpanBytes>
TENSORSPAN_KERNEL_INLINE Ints gather_words(const std::byte* span) {
  return ints(_mm256_cvtepu16_epi32(pick_words<Offsets, First>(span)));
}

template <const PerLane& Offsets, size_t First, int SpanBytes>
TENSORSPAN_KERNEL_INLINE Floats gather_halves(const std::byte* span) {
  return _mm256_cvtph_ps(pick_words<Offsets, First>(span));
}

/// Unsigned weights of 8 bits would saturate a 16-bit product, so they stay signed and hand their sign to x.
constexpr int kZeroOfSigned = 0;
TENSORSPAN_KERNEL_INLINE Ints from_signed(Ints bytes) { return bytes; }

template <int Bits>
struct Dot {
  /// This is how many pairs of products fit in 16 bits.
  static constexpr size_t kRun = Bits == 8 ? 1 : 32767 / (2 * 127 * ((1 << Bits) - 1));

  /// Adds the products of each lane's four bytes to `run`, which is emptied into `total` by the last of the `steps`.
  TENSORSPAN_KERNEL_INLINE static void add(size_t step, size_t steps, Ints weights, Ints x, Ints& run, Ints& total) {
    const __m256i pairs =
        Bits == 8 ? _mm256_maddubs_epi16(_mm256_abs_epi8(raw(weights)), _mm256_sign_epi8(raw(x), raw(weights)))
                  : _mm256_maddubs_epi16(raw(weights), raw(x));
    run = ints(step % kRun == 0 ? pairs : _mm256_add_epi16(raw(run), pairs));
    if ((step + 1) % kRun == 0 || step + 1 == steps) total += ints(_mm256_madd_epi16(raw(run), _mm256_set1_epi16(1)));
    // Left alone, GCC reorders the sums so that all of a tile's products are live at once, and spills them.
    kRun == 1 || (step + 1) % kRun == 0 ? pin(total) : pin(run);
  }

  TENSORSPAN_KERNEL_INLINE static void pin(Ints& value) { asm("" : "+x"(value)); }
};

template <int Bits>
using DotOf = Dot<std::max(Bits, 4)>;

/// Transposes 8 by 8, in place.
void transpose(Ints* rows) {
  Ints top[4];
  Ints bottom[4];
  transpose_halves(rows, top);
  transpose_halves(rows + 4, bottom);
  TENSORSPAN_UNROLLED
  for (int i = 0; i < 4; ++i) {
    rows[i] = ints(_mm256_permute2x128_si256(raw(top[i]), raw(bottom[i]), 0x20));
    rows[i + 4] = ints(_mm256_permute2x128_si256(raw(top[i]), raw(bottom[i]), 0x31));
  }
}

#include "core/quant/matmul/decode.h"
#include "core/quant/matmul/products.h"

TENSORSPAN_END_TARGET

}  // namespace

const Kernels kAvx2Kernels{find_kernel, multiply_floats<4>, multiply_floats<2>};

}  // namespace tensorspan::packed
#endif
