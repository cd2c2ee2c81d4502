#pragma once

#include "core/quant/codec/decode.h"
#include "core/quant/codec/encode.h"
#include "core/quant/codec/encode_k.h"
#include "core/quant/codec/search.h"
#include "core/quant/codec/weighted_search.h"

// This is the table of the codecs of one instruction set.
TENSORSPAN_BEGIN_KERNELS
namespace tensorspan::quant {
namespace {

bool is_within(const float* values, size_t count, float limit) {
  return largest_magnitude_bits(values, count) <= std::bit_cast<int32_t>(limit);
}

template <typename Block>
void decode_all(const std::byte* blocks, float* out, size_t count) {
  for (size_t i = 0; i < count; ++i) decode(reinterpret_cast<const Block*>(blocks)[i], out + i * Block::kLength);
}

template <typename Block>
void encode_all(const float* in, std::byte* blocks, size_t count) {
  for (size_t i = 0; i < count; ++i) encode(in + i * Block::kLength, reinterpret_cast<Block*>(blocks)[i]);
}

template <typename Block, const Grid& kGrid, bool kIsWeighted = false>
void search_all(const float* in, std::byte* blocks, size_t count) {
  for (size_t first = 0; first < count; first += kBatch) {
    const size_t here = count - first < kBatch ? count - first : kBatch;
    Choice choices[kBatch];
    if constexpr (kIsWeighted) {
      weighted_search<kGrid>(in + first * kSuperBlock, here, choices);
    } else {
      search(kGrid, in + first * kSuperBlock, here, choices);
    }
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
    {"q2_k", decode_all<BlockQ2K>, search_all<BlockQ2K, kGridQ2>, search_all<BlockQ2K, kGridQ2, true>},
    {"q3_k", decode_all<BlockQ3K>, search_all<BlockQ3K, kGridQ3>, search_all<BlockQ3K, kGridQ3, true>},
    {"q4_k", decode_all<BlockQ4K>, search_all<BlockQ4K, kGridQ4>, search_all<BlockQ4K, kGridQ4, true>},
    {"q5_k", decode_all<BlockQ5K>, search_all<BlockQ5K, kGridQ5>, search_all<BlockQ5K, kGridQ5, true>},
    {"q6_k", decode_all<BlockQ6K>, search_all<BlockQ6K, kGridQ6>, search_all<BlockQ6K, kGridQ6, true>},
    {"q8_k", decode_all<BlockQ8K>, encode_all<BlockQ8K>},
    {"iq4_nl", decode_all<BlockIq4Nl>, nullptr},
    {"iq4_xs", decode_all<BlockIq4Xs>, nullptr},
    {"mxfp4", decode_all<BlockMxfp4>, nullptr},
    {"tq1_0", decode_all<BlockTq1_0>, nullptr},
    {"tq2_0", decode_all<BlockTq2_0>, nullptr},
};

}  // namespace
}  // namespace tensorspan::quant
TENSORSPAN_END_KERNELS
