#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/cpu/isa.h"
#include "core/quant/blocks.h"
#include "core/quant/quant.h"

/// The converters are written once, in kernels.h, and compiled for each instruction set. No lane's arithmetic depends
/// on how many lanes there are, and none is fused, so every processor gives the same bytes.
namespace tensorspan::quant {

struct Codec {
  std::string_view name;
  decltype(QuantType::dequantize) dequantize;
  decltype(QuantType::quantize) quantize;
  /// This is null where `quantize` already chooses what ggml does.
  decltype(QuantType::quantize) quantize_as_ggml = nullptr;
};

struct Codecs {
  std::span<const Codec> rows;
  /// This says whether no value is NaN or has a magnitude over `limit`.
  bool (*is_within)(const float* values, size_t count, float limit);
};

extern const Codecs kPortableCodecs;
extern const Codecs kAvx2Codecs;
extern const Codecs kAvx512Codecs;

const Codecs& active_codecs();

inline constexpr float kLargestHalf = 65504;

using Bytes [[gnu::vector_size(16)]] = uint8_t;

}  // namespace tensorspan::quant
