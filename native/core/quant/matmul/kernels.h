#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

/// These are what `matmul_t` and its kernels share. Kernels are thread-safe, and read no byte outside the rows they are
/// given.
namespace tensorspan::packed {

/// Kernels walk a row in spans of 256 elements: one block of a K type, or eight of the others. A span is 16 lanes of
/// 16 consecutive elements, since no type changes its scale within those.
inline constexpr size_t kSpanLength = 256;
inline constexpr size_t kSpanLanes = 16;
/// This many elements of x share a scale.
inline constexpr size_t kRoundedLength = 32;

/// A tile is this many rows of x, and a panel at most this many rows of weights.
inline constexpr size_t kTileRows = 4;
inline constexpr size_t kPanelRows = 48;
/// This is the most rows of x that one call of `many_rows` takes.
inline constexpr size_t kBatchRows = 128;

/// An encoding says how a type's unsigned integers q become weights: scale * (q - zero), or scale * q + offset.
struct Encoding {
  int zero;
  bool has_offset;
  /// This is how many lanes share a scale: 1 or 2.
  size_t group_lanes;
};

/// This struct holds a span of x, rounded to 8 bits.
struct alignas(64) RoundedSpan {
  /// Element 16 l + 4 j + i is byte i of `quads[j][l]`, so four dot-product instructions leave each lane's sum in one
  /// element of a vector.
  int32_t quads[4][kSpanLanes];
  float scales[kSpanLanes];
  union {
    /// Without offsets, a bias is the sum of the lane's integers, times minus the weights' zero.
    int32_t biases[kSpanLanes];
    /// With offsets, this is the sum of a group's rounded values in its last lane, and 0 in any other.
    float sums[kSpanLanes];
  };
};

/// Rounds `length` values, whole groups of 32 and at most a span, and pads them with zeros. A group with a value that
/// is not finite gets NaN for its scale.
void round_span(const float* values, size_t length, const Encoding& encoding, RoundedSpan& out);
/// Replaces whole groups of 32 values with what `round_span` makes them stand for.
void round_in_place(float* values, size_t length);

/// This struct describes consecutive rows of weights, at any alignment.
struct Rows {
  const std::byte* data;
  size_t count;
  size_t row_bytes;
};

/// The product of weights' row j and x's row i goes to `data[i * stride + j]`.
struct Output {
  float* data;
  size_t stride;
};

/// Span s of row i is `spans[s * stride + i]`. Rows of zeros complete the last tile.
struct RoundedRows {
  const RoundedSpan* spans;
  size_t count;
  size_t stride;
};

/// The rows are contiguous.
struct FloatRows {
  const float* values;
  size_t count;
  size_t length;
};

using IntegerProduct = void (*)(const Rows& weights, const RoundedRows& x, const Output& out);
using FloatProduct = void (*)(const Rows& weights, const FloatRows& x, const Output& out);

struct IntegerKernel {
  std::string_view type;
  Encoding encoding;
  /// Streams the weights once for each row of x.
  IntegerProduct few_rows;
  /// Unpacks each span of a panel once, for all the rows of x.
  IntegerProduct many_rows;
};

struct Kernels {
  /// Gives null for a type that has none.
  const IntegerKernel* (*find)(std::string_view type);
  FloatProduct f32;
  /// These kernels may be null.
  FloatProduct f16;
};

/// The portable kernels are the reference. It has no integer kernels: its weights are dequantized, and meet the same
/// rounded x as floats.
extern const Kernels kPortableKernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kAvx512Kernels;

/// Tells whether x is rounded for this type, as it is on every instruction set alike.
bool rounds_x(std::string_view type);

}  // namespace tensorspan::packed
