#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "core/quant/matmul/packings.h"

namespace tensorspan::packed {
namespace {

/// Gives the scale.
float round_group(const float* values, int32_t (&out)[kRoundedLength]) {
  // As integers, magnitudes keep their order, with infinity and then NaN at the top.
  int32_t top = 0;
  for (size_t i = 0; i < kRoundedLength; ++i) top = std::max(top, std::bit_cast<int32_t>(values[i]) & 0x7FFFFFFF);
  if (top == 0 || top >= 0x7F800000) {
    std::ranges::fill(out, 0);
    return top == 0 ? 0 : std::numeric_limits<float>::quiet_NaN();
  }
  // Adding this leaves the nearest integer in the low bits.
  constexpr float kRounder = 0x1.8p23f;
  const auto largest = std::bit_cast<float>(top);
  for (size_t i = 0; i < kRoundedLength; ++i) {
    // The reciprocal of a tiny value would overflow.
    out[i] = std::bit_cast<int32_t>(values[i] / largest * 127 + kRounder) - std::bit_cast<int32_t>(kRounder);
  }
  return largest / 127;
}

float dot(const std::byte* weights, const float* x, size_t length) {
  // Separate sums let the compiler vectorize.
  constexpr size_t kWidth = 16;
  float sums[kWidth] = {};
  const auto product = [&](size_t at) {
    float weight = 0;
    std::memcpy(&weight, weights + at * sizeof weight, sizeof weight);
    return weight * x[at];
  };
  size_t at = 0;
  for (; at + kWidth <= length; at += kWidth) {
    for (size_t i = 0; i < kWidth; ++i) sums[i] += product(at + i);
  }
  float total = 0;
  for (; at < length; ++at) total += product(at);
  for (const float sum : sums) total += sum;
  return total;
}

void multiply_f32(const Rows& weights, const FloatRows& x, const Output& out) {
  for (size_t i = 0; i < x.count; ++i) {
    for (size_t j = 0; j < weights.count; ++j) {
      out.data[i * out.stride + j] = dot(weights.data + j * weights.row_bytes, x.values + i * x.length, x.length);
    }
  }
}

struct NameMaker {
  template <typename Packing>
  static constexpr std::string_view make(std::string_view name) {
    return name;
  }
};

}  // namespace

void round_span(const float* values, size_t length, const Encoding& encoding, RoundedSpan& out) {
  if (length < kSpanLength) out = {};
  for (size_t first = 0; first * 16 < length; first += 2) {
    int32_t integers[kRoundedLength];
    const float scale = round_group(values + first * 16, integers);
    int8_t bytes[kRoundedLength];
    for (size_t i = 0; i < kRoundedLength; ++i) bytes[i] = static_cast<int8_t>(integers[i]);
    int32_t sum = 0;
    for (size_t half = 0; half < 2; ++half) {
      const size_t lane = first + half;
      for (size_t j = 0; j < 4; ++j) std::memcpy(&out.quads[j][lane], bytes + half * 16 + j * 4, 4);
      out.scales[lane] = scale;
      if (!encoding.has_offset || encoding.group_lanes == 1) sum = 0;
      for (size_t i = 0; i < 16; ++i) sum += integers[half * 16 + i];
      if (encoding.has_offset) {
        out.sums[lane] = half == 1 || encoding.group_lanes == 1 ? scale * static_cast<float>(sum) : 0;
      } else {
        out.biases[lane] = -encoding.zero * sum;
      }
    }
  }
}

void round_in_place(float* values, size_t length) {
  for (float* group = values; group < values + length; group += kRoundedLength) {
    int32_t integers[kRoundedLength];
    const float scale = round_group(group, integers);
    for (size_t i = 0; i < kRoundedLength; ++i) group[i] = scale * static_cast<float>(integers[i]);
  }
}

bool rounds_x(std::string_view type) {
  static constexpr auto kNames = for_each_packing<NameMaker>();
  return std::ranges::find(kNames, type) != kNames.end();
}

const Kernels kPortableKernels{[](std::string_view) -> const IntegerKernel* { return nullptr; }, multiply_f32, nullptr};

}  // namespace tensorspan::packed
