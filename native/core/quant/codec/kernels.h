// Included once for each instruction set, inside a namespace that has defined:
//
// - `Floats`, a vector of `kLanes` floats;
// - `lesser(a, b)` and `greater(a, b)`, which give `b` where either is NaN;
// - `widen(codes, out)`, which converts 16 signed bytes to floats;
// - `look_up(table, indices)`, for indices under 16.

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

bool is_within(const float* values, size_t count, float limit) {
  return largest_magnitude_bits(values, count) <= std::bit_cast<int32_t>(limit);
}

#include "core/quant/codec/decode.h"
#include "core/quant/codec/encode.h"
#include "core/quant/codec/search.h"
// After the search, which it uses.
#include "core/quant/codec/encode_k.h"

template <typename Block>
void decode_all(const std::byte* blocks, float* out, size_t count) {
  for (size_t i = 0; i < count; ++i) decode(reinterpret_cast<const Block*>(blocks)[i], out + i * Block::kLength);
}

template <typename Block>
void encode_all(const float* in, std::byte* blocks, size_t count) {
  for (size_t i = 0; i < count; ++i) encode(in + i * Block::kLength, reinterpret_cast<Block*>(blocks)[i]);
}

template <typename Block, const Grid& kGrid>
void search_all(const float* in, std::byte* blocks, size_t count) {
  for (size_t first = 0; first < count; first += kBatch) {
    const size_t here = count - first < kBatch ? count - first : kBatch;
    Choice choices[kBatch];
    search(kGrid, in + first * kSuperBlock, here, choices);
    for (size_t i = 0; i < here; ++i) pack(choices[i], reinterpret_cast<Block*>(blocks)[first + i]);
  }
}

constexpr Codec kRows[] = {
    {"f32", decode_f32, encode_f32},
    {"f16", decode_f16, encode_f16},
    {"q4_0", decode_all<BlockQ4_0>, encode_all<BlockQ4_0>},
    {"q4_1", decode_all<BlockQ4_1>, encode_all<BlockQ4_1>},
    {"q5_0", decode_all<BlockQ5_0>, encode_all<BlockQ5_0>},
    {"q5_1", decode_all<BlockQ5_1>, encode_all<BlockQ5_1>},
    {"q8_0", decode_all<BlockQ8_0>, encode_all<BlockQ8_0>},
    {"q8_1", decode_all<BlockQ8_1>, encode_all<BlockQ8_1>},
    {"q2_k", decode_all<BlockQ2K>, search_all<BlockQ2K, kGridQ2>},
    {"q3_k", decode_all<BlockQ3K>, search_all<BlockQ3K, kGridQ3>},
    {"q4_k", decode_all<BlockQ4K>, search_all<BlockQ4K, kGridQ4>},
    {"q5_k", decode_all<BlockQ5K>, search_all<BlockQ5K, kGridQ5>},
    {"q6_k", decode_all<BlockQ6K>, search_all<BlockQ6K, kGridQ6>},
    {"q8_k", decode_all<BlockQ8K>, encode_all<BlockQ8K>},
    {"iq4_nl", decode_all<BlockIq4Nl>, nullptr},
    {"iq4_xs", decode_all<BlockIq4Xs>, nullptr},
    {"mxfp4", decode_all<BlockMxfp4>, nullptr},
    {"tq1_0", decode_all<BlockTq1_0>, nullptr},
    {"tq2_0", decode_all<BlockTq2_0>, nullptr},
};
