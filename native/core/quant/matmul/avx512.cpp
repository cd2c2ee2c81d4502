#include "core/cpu/isa.h"

#ifdef TENSORSPAN_X86
#include "core/quant/matmul/x86.h"

namespace tensorspan::packed {
namespace {

/// This struct lists the distinct 16-byte pieces that a field's lanes read, in order, and which of them each lane
/// reads.
struct Pieces {
  PerLane offsets{};
  int count = 0;
  PerLane of_lane{};

  constexpr explicit Pieces(const Field& field) {
    for (size_t lane = 0; lane < kSpanLanes; ++lane) {
      int piece = 0;
      while (piece < count && offsets[piece] != field.offsets[lane]) ++piece;
      if (piece == count) offsets[count++] = field.offsets[lane];
      of_lane[lane] = piece;
    }
  }
};

/// This struct lists the loads of 64 bytes that cover a 16-bit word for each lane, without leaving the span.
struct Windows {
  int count = 0;
  std::array<int, 4> starts{};
  std::array<uint32_t, 4> lanes{};
  std::array<uint16_t, 32> picks{};

  constexpr Windows(const PerLane& offsets, int span_bytes) {
    for (size_t lane = 0; lane < kSpanLanes; ++lane) {
      if (count == 0 || offsets[lane] >= starts[count - 1] + 64) {
        starts[count++] = std::min(offsets[lane], span_bytes - 64);
      }
      lanes[count - 1] |= 1u << lane;
      picks[lane] = static_cast<uint16_t>((offsets[lane] - starts[count - 1]) / 2 + (count - 1) % 2 * 32);
    }
  }
};

TENSORSPAN_BEGIN_AVX512

constexpr size_t kLanes = 16;
constexpr size_t kStrips = 3;
constexpr size_t kFloatTileHeight = 4;

using Ints = int32_t __attribute__((vector_size(64)));
using Floats = float __attribute__((vector_size(64)));

TENSORSPAN_KERNEL_INLINE __m512i raw(Ints value) { return reinterpret_cast<__m512i>(value); }
TENSORSPAN_KERNEL_INLINE Ints ints(__m512i value) { return reinterpret_cast<Ints>(value); }

template <typename Vector>
TENSORSPAN_KERNEL_INLINE Vector load(const void* at) {
  return reinterpret_cast<Vector>(_mm512_loadu_si512(at));
}

TENSORSPAN_KERNEL_INLINE Ints repeat(int32_t value) { return ints(_mm512_set1_epi32(value)); }
TENSORSPAN_KERNEL_INLINE Floats repeat(float value) { return _mm512_set1_ps(value); }
TENSORSPAN_KERNEL_INLINE Floats to_floats(Ints value) { return _mm512_cvtepi32_ps(raw(value)); }
TENSORSPAN_KERNEL_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
TENSORSPAN_KERNEL_INLINE Floats even_lanes(Floats value) { return _mm512_moveldup_ps(value); }
TENSORSPAN_KERNEL_INLINE Floats odd_lanes(Floats value) { return _mm512_movehdup_ps(value); }
TENSORSPAN_KERNEL_INLINE float sum_of(Floats value) { return _mm512_reduce_add_ps(value); }
TENSORSPAN_KERNEL_INLINE Ints widen_signed(const std::byte* at) {
  return ints(_mm512_cvtepi8_epi32(load_16_bytes(at)));
}

TENSORSPAN_KERNEL_INLINE Floats load_halves(const std::byte* at) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(at)));
}

TENSORSPAN_KERNEL_INLINE Floats repeat_half(uint16_t bits) {
  return _mm512_cvtph_ps(_mm256_set1_epi16(static_cast<int16_t>(bits)));
}

TENSORSPAN_KERNEL_INLINE Floats repeat_halves(uint32_t bits) {
  return _mm512_cvtph_ps(_mm256_set1_epi32(static_cast<int32_t>(bits)));
}

/// Each lane's low byte is the one of the 16 at `at` that `picks` names.
TENSORSPAN_KERNEL_INLINE Ints pick_bytes(const std::byte* at, Ints picks) {
  return ints(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load_16_bytes(at)), raw(picks)));
}

/// A negative count shifts up. The bits that come in are unspecified.
template <const PerLane& Counts, size_t First>
TENSORSPAN_KERNEL_INLINE Ints shift_down(Ints value) {
  if constexpr (Counts == PerLane{}) return value;
  return ints(_mm512_rorv_epi32(raw(value), _mm512_loadu_si512(Counts.data())));
}

template <const Pieces& Of, int From>
TENSORSPAN_KERNEL_INLINE __m512i load_pieces(const std::byte* span) {
  constexpr const int* kAt = Of.offsets.data() + From;
  if constexpr (Of.count == 2) {
    static_assert(kAt[1] == kAt[0] + 16);
    return _mm512_castsi256_si512(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(span + kAt[0])));
  } else if constexpr (kAt[3] == kAt[0] + 48) {
    return _mm512_loadu_si512(span + kAt[0]);
  } else if constexpr (kAt[1] == kAt[0] + 16 && kAt[3] == kAt[2] + 16) {
    const __m256i low = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(span + kAt[0]));
    const __m256i high = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(span + kAt[2]));
    return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
  } else {
    __m512i pieces = _mm512_castsi128_si512(load_16_bytes(span + kAt[0]));
    pieces = _mm512_inserti32x4(pieces, load_16_bytes(span + kAt[1]), 1);
    pieces = _mm512_inserti32x4(pieces, load_16_bytes(span + kAt[2]), 2);
    return _mm512_inserti32x4(pieces, load_16_bytes(span + kAt[3]), 3);
  }
}

/// Lane l of `out[j]` is bytes 4 j to 4 j + 3 of that lane's piece.
template <const Field& Of, size_t First>
TENSORSPAN_KERNEL_INLINE void gather_quads(const std::byte* span, Ints (&out)[4]) {
  static constexpr Pieces kPieces(Of);
  const __m512i a = load_pieces<kPieces, 0>(span);
  if constexpr (kPieces.count <= 8) {
    const Ints picks = load<Ints>(kPieces.of_lane.data()) * 4;
    TENSORSPAN_UNROLLED
    for (int j = 0; j < 4; ++j) {
      if constexpr (kPieces.count <= 4) {
        out[j] = ints(_mm512_permutexvar_epi32(raw(picks + j), a));
      } else {
        out[j] = ints(_mm512_permutex2var_epi32(a, raw(picks + j), load_pieces<kPieces, 4>(span)));
      }
    }
  } else {
    const __m512i b = load_pieces<kPieces, 4>(span);
    const __m512i c = load_pieces<kPieces, 8>(span);
    const __m512i d = load_pieces<kPieces, 12>(span);
    const Ints picks = {0, 4, 8, 12, 16, 20, 24, 28, 1, 5, 9, 13, 17, 21, 25, 29};
    TENSORSPAN_UNROLLED
    for (int j = 0; j < 4; j += 2) {
      const __m512i low = _mm512_permutex2var_epi32(a, raw(picks + j), b);
      const __m512i high = _mm512_permutex2var_epi32(c, raw(picks + j), d);
      out[j] = ints(_mm512_shuffle_i32x4(low, high, 0x44));
      out[j + 1] = ints(_mm512_shuffle_i32x4(low, high, 0xEE));
    }
  }
}

template <const PerLane& Offsets, int SpanBytes>
TENSORSPAN_KERNEL_INLINE __m256i pick_words(const std::byte* span) {
  static constexpr Windows kWindows(Offsets, SpanBytes);
  const __m512i picks = _mm512_loadu_si512(kWindows.picks.data());
  __m256i words{};
  TENSORSPAN_UNROLLED
  for (int at = 0; at < kWindows.count; at += 2) {
    const __m512i first = _mm512_loadu_si512(span + kWindows.starts[at]);
    const __m512i second = _mm512_loadu_si512(span + kWindows.starts[at + 1]);
    const __m256i picked = _mm512_castsi512_si256(_mm512_permutex2var_epi16(first, picks, second));
    const auto lanes = static_cast<__mmask16>(kWindows.lanes[at] | kWindows.lanes[at + 1]);
    words = at == 0 ? picked : _mm256_mask_mov_epi16(words, lanes, picked);
  }
  return words;
}

template <const PerLane& Offsets, size_t First, int SpanBytes>
TENSORSPAN_KERNEL_INLINE Ints gather_words(const std::byte* span) {
  return ints(_mm512_cvtepu16_epi32(pick_words<Offsets, SpanBytes>(span)));
}

template <const PerLane& Offsets, size_t First, int SpanBytes>
TENSORSPAN_KERNEL_INLINE Floats gather_halves(const std::byte* span) {
  return _mm512_cvtph_ps(pick_words<Offsets, SpanBytes>(span));
}

/// The dot-product instruction takes its weights unsigned.
constexpr int kZeroOfSigned = 128;
TENSORSPAN_KERNEL_INLINE Ints from_signed(Ints bytes) { return bytes ^ static_cast<int32_t>(0x80808080); }

struct Dot {
  /// Adds the products of each lane's four bytes to `total`.
  TENSORSPAN_KERNEL_INLINE static void add(size_t, size_t, Ints weights, Ints x, Ints&, Ints& total) {
    total = ints(_mm512_dpbusd_epi32(raw(total), raw(weights), raw(x)));
  }
};

template <int Bits>
using DotOf = Dot;

/// Transposes 16 by 16, in place.
void transpose(Ints* rows) {
  __m512i a[16];
  __m512i b[16];
  TENSORSPAN_UNROLLED
  for (int i = 0; i < 16; i += 2) {
    a[i] = _mm512_unpacklo_epi32(raw(rows[i]), raw(rows[i + 1]));
    a[i + 1] = _mm512_unpackhi_epi32(raw(rows[i]), raw(rows[i + 1]));
  }
  TENSORSPAN_UNROLLED
  for (int i = 0; i < 16; i += 4) {
    b[i] = _mm512_unpacklo_epi64(a[i], a[i + 2]);
    b[i + 1] = _mm512_unpackhi_epi64(a[i], a[i + 2]);
    b[i + 2] = _mm512_unpacklo_epi64(a[i + 1], a[i + 3]);
    b[i + 3] = _mm512_unpackhi_epi64(a[i + 1], a[i + 3]);
  }
  TENSORSPAN_UNROLLED
  for (int i = 0; i < 4; ++i) {
    const __m512i even_top = _mm512_shuffle_i32x4(b[i], b[i + 4], 0x88);
    const __m512i odd_top = _mm512_shuffle_i32x4(b[i], b[i + 4], 0xDD);
    const __m512i even_bottom = _mm512_shuffle_i32x4(b[i + 8], b[i + 12], 0x88);
    const __m512i odd_bottom = _mm512_shuffle_i32x4(b[i + 8], b[i + 12], 0xDD);
    rows[i] = ints(_mm512_shuffle_i32x4(even_top, even_bottom, 0x88));
    rows[i + 4] = ints(_mm512_shuffle_i32x4(odd_top, odd_bottom, 0x88));
    rows[i + 8] = ints(_mm512_shuffle_i32x4(even_top, even_bottom, 0xDD));
    rows[i + 12] = ints(_mm512_shuffle_i32x4(odd_top, odd_bottom, 0xDD));
  }
}

#include "core/quant/matmul/decode.h"
#include "core/quant/matmul/products.h"

TENSORSPAN_END_TARGET

}  // namespace

const Kernels kAvx512Kernels{find_kernel, multiply_floats<4>, multiply_floats<2>};

}  // namespace tensorspan::packed
#endif
