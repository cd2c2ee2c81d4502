// These are the vector kernels. avx2.cpp and avx512.cpp each include this in their own namespace, after decode.h.

/// This distance is far enough ahead to cover the latency of memory and of page walks, yet well within the first-level
/// cache.
constexpr size_t kPrefetchBytes = 12288;

/// This struct holds the end of a row that is not a whole span. Blocks of zeros complete it, so that nothing past the
/// row is read.
template <typename Packing>
struct PaddedSpan {
  std::byte bytes[Packing::kBytes] = {};

  const std::byte* of(const std::byte* rest, size_t size) {
    std::memcpy(bytes, rest, size);
    return bytes;
  }
};

struct RowSums {
  Floats scaled{};
  Floats offsets{};
};

template <typename Packing, size_t First = 0>
TENSORSPAN_KERNEL_INLINE void add_span(const std::byte* span, const RoundedSpan& x, RowSums& sums) {
  using Dot = DotOf<Packing::kBits>;
  const Decoded weights = decode<Packing, First>(span);
  Ints total = Packing::kEncoding.has_offset ? Ints{} : load<Ints>(x.biases + First);
  Ints run{};
  TENSORSPAN_UNROLLED
  for (size_t j = 0; j < 4; ++j) Dot::add(j, 4, weights.quads[j], load<Ints>(x.quads[j] + First), run, total);
  sums.scaled = multiply_add(to_floats(total), weights.scales * load<Floats>(x.scales + First), sums.scaled);
  if constexpr (Packing::kEncoding.has_offset) {
    sums.offsets = multiply_add(weights.offsets, load<Floats>(x.sums + First), sums.offsets);
  }
  if constexpr (First + kLanes < kSpanLanes) add_span<Packing, First + kLanes>(span, x, sums);
}

template <typename Packing>
void multiply_few(const Rows& weights, const RoundedRows& x, const Output& out) {
  const size_t whole = weights.row_bytes / Packing::kBytes;
  const size_t rest = weights.row_bytes % Packing::kBytes;
  PaddedSpan<Packing> padded;
  for (size_t j = 0; j < weights.count; ++j) {
    for (size_t i = 0; i < x.count; ++i) {
      const std::byte* span = weights.data + j * weights.row_bytes;
      RowSums sums;
      for (size_t s = 0; s < whole; ++s, span += Packing::kBytes) {
        prefetch<Packing::kBytes>(span, kPrefetchBytes);
        add_span<Packing>(span, x.spans[s * x.stride + i], sums);
      }
      if (rest != 0) add_span<Packing>(padded.of(span, rest), x.spans[whole * x.stride + i], sums);
      out.data[i * out.stride + j] = sum_of(sums.scaled + sums.offsets);
    }
  }
}

/// A strip is one span of `kLanes` rows of weights, transposed so that each element of a vector belongs to one row. A
/// product then needs no sum across a vector, and the scales of all the rows apply at once.
struct Strip {
  Ints quads[4][kSpanLanes];
  Ints scales[kSpanLanes];
  Ints offsets[kSpanLanes];
};

template <typename Packing, size_t First = 0>
TENSORSPAN_KERNEL_INLINE void decode_into(const std::byte* span, size_t row, Strip& strip) {
  const Decoded weights = decode<Packing, First>(span);
  TENSORSPAN_UNROLLED
  for (size_t j = 0; j < 4; ++j) strip.quads[j][First + row] = weights.quads[j];
  strip.scales[First + row] = reinterpret_cast<Ints>(weights.scales);
  if constexpr (Packing::kEncoding.has_offset) strip.offsets[First + row] = reinterpret_cast<Ints>(weights.offsets);
  if constexpr (First + kLanes < kSpanLanes) decode_into<Packing, First + kLanes>(span, row, strip);
}

/// The last row stands in for those past it.
template <typename Packing>
void unpack_strip(const Rows& weights, size_t first_row, size_t start, Strip& strip) {
  const size_t rest = weights.row_bytes - start;
  PaddedSpan<Packing> padded;
  // Prefetching runs two spans ahead, and from the end of the rows on to the start of the next panel's.
  constexpr size_t kAhead = 2 * Packing::kBytes;
  const size_t ahead = kAhead + (rest > kAhead ? 0 : (kStrips * kLanes - 1) * weights.row_bytes);
  for (size_t row = 0; row < kLanes; ++row) {
    const std::byte* span = weights.data + std::min(first_row + row, weights.count - 1) * weights.row_bytes + start;
    prefetch<Packing::kBytes>(span, ahead);
    decode_into<Packing>(rest < Packing::kBytes ? padded.of(span, rest) : span, row, strip);
  }
  for (size_t first = 0; first < kSpanLanes; first += kLanes) {
    for (auto& quads : strip.quads) transpose(quads + first);
    transpose(strip.scales + first);
    if constexpr (Packing::kEncoding.has_offset) transpose(strip.offsets + first);
  }
}

using PanelSums = Floats[kStrips];

/// Adds one span's products for `kTileRows` rows of x.
template <typename Dot, size_t GroupLanes, bool HasOffset>
[[gnu::noinline]] void add_tile(const Strip* strips, const RoundedSpan* x, PanelSums* out) {
  Floats sums[kTileRows][kStrips];
  TENSORSPAN_UNROLLED
  for (size_t at = 0; at < kTileRows * kStrips; ++at)
    sums[at / kStrips][at % kStrips] = out[at / kStrips][at % kStrips];

#pragma GCC unroll 1
  for (size_t lane = 0; lane < kSpanLanes; lane += GroupLanes) {
    const size_t last = lane + GroupLanes - 1;
    Ints totals[kTileRows][kStrips];
    Ints runs[kTileRows][kStrips] = {};
    TENSORSPAN_UNROLLED
    for (size_t i = 0; i < kTileRows; ++i) {
      const Ints bias = HasOffset ? Ints{} : repeat(x[i].biases[lane] + (GroupLanes == 2 ? x[i].biases[last] : 0));
      TENSORSPAN_UNROLLED
      for (Ints& total : totals[i]) total = bias;
    }
    TENSORSPAN_UNROLLED
    for (size_t step = 0; step < 4 * GroupLanes; ++step) {
      TENSORSPAN_UNROLLED
      for (size_t i = 0; i < kTileRows; ++i) {
        const Ints quad = repeat(x[i].quads[step % 4][lane + step / 4]);
        TENSORSPAN_UNROLLED
        for (size_t v = 0; v < kStrips; ++v) {
          Dot::add(step, 4 * GroupLanes, strips[v].quads[step % 4][lane + step / 4], quad, runs[i][v], totals[i][v]);
        }
      }
    }
    TENSORSPAN_UNROLLED
    for (size_t i = 0; i < kTileRows; ++i) {
      TENSORSPAN_UNROLLED
      for (size_t v = 0; v < kStrips; ++v) {
        Floats& sum = sums[i][v];
        const Floats scale = reinterpret_cast<Floats>(strips[v].scales[lane]) * repeat(x[i].scales[lane]);
        if (HasOffset)
          sum = multiply_add(reinterpret_cast<Floats>(strips[v].offsets[last]), repeat(x[i].sums[last]), sum);
        sum = multiply_add(to_floats(totals[i][v]), scale, sum);
      }
    }
  }

  TENSORSPAN_UNROLLED
  for (size_t at = 0; at < kTileRows * kStrips; ++at)
    out[at / kStrips][at % kStrips] = sums[at / kStrips][at % kStrips];
}

/// A span of a panel stays in the first-level cache while every row of x passes over it.
template <typename Packing>
void multiply_many(const Rows& weights, const RoundedRows& x, const Output& out) {
  constexpr size_t kWidth = kStrips * kLanes;
  static_assert(kPanelRows % kWidth == 0 && kBatchRows % kTileRows == 0);
  constexpr Encoding kEncoding = Packing::kEncoding;
  Strip strips[kStrips];
  PanelSums sums[kBatchRows];
  for (size_t first = 0; first < weights.count; first += kWidth) {
    std::memset(sums, 0, (x.count + kTileRows - 1) / kTileRows * kTileRows * sizeof(PanelSums));
    const RoundedSpan* spans = x.spans;
    for (size_t start = 0; start < weights.row_bytes; start += Packing::kBytes, spans += x.stride) {
      for (size_t v = 0; v < kStrips; ++v) unpack_strip<Packing>(weights, first + v * kLanes, start, strips[v]);
      for (size_t i = 0; i < x.count; i += kTileRows) {
        add_tile<DotOf<Packing::kBits>, kEncoding.group_lanes, kEncoding.has_offset>(strips, spans + i, sums + i);
      }
    }
    const size_t size = std::min(kWidth, weights.count - first) * sizeof(float);
    for (size_t i = 0; i < x.count; ++i) std::memcpy(out.data + i * out.stride + first, sums[i], size);
  }
}

struct KernelMaker {
  template <typename Packing>
  static constexpr IntegerKernel make(std::string_view name) {
    Encoding encoding = Packing::kEncoding;
    if (Packing::kBits == 8) encoding.zero = kZeroOfSigned;
    return {name, encoding, multiply_few<Packing>, multiply_many<Packing>};
  }
};

const IntegerKernel* find_kernel(std::string_view type) {
  static constexpr auto kKernels = for_each_packing<KernelMaker>();
  for (const IntegerKernel& kernel : kKernels) {
    if (kernel.type == type) return &kernel;
  }
  return nullptr;
}

constexpr size_t kFloatTileWidth = 4;

/// Multiplies `Height` rows of x by the rows of weights from `first`. `Size` is that of a weight: f16 or f32.
template <size_t Size, size_t Height>
void float_tile(const Rows& weights, size_t first, const float* x, size_t length, const Output& out) {
  const std::byte* rows[kFloatTileWidth];
  for (size_t j = 0; j < kFloatTileWidth; ++j) {
    rows[j] = weights.data + std::min(first + j, weights.count - 1) * weights.row_bytes;
  }
  Floats sums[kFloatTileWidth][Height] = {};
  const size_t whole = length / kLanes * kLanes;
  for (size_t at = 0; at < whole; at += kLanes) {
    TENSORSPAN_UNROLLED
    for (size_t j = 0; j < kFloatTileWidth; ++j) {
      const Floats weight = Size == 2 ? load_halves(rows[j] + at * Size) : load<Floats>(rows[j] + at * Size);
      TENSORSPAN_UNROLLED
      for (size_t i = 0; i < Height; ++i)
        sums[j][i] = multiply_add(weight, load<Floats>(x + i * length + at), sums[j][i]);
    }
  }
  float totals[kFloatTileWidth][Height];
  TENSORSPAN_UNROLLED
  for (size_t at = 0; at < kFloatTileWidth * Height; ++at) {
    totals[at / Height][at % Height] = sum_of(sums[at / Height][at % Height]);
  }
  for (size_t j = 0; j < std::min(kFloatTileWidth, weights.count - first); ++j) {
    for (size_t at = whole; at < length; ++at) {
      const float weight =
          Size == 2 ? _cvtsh_ss(read<uint16_t>(rows[j] + at * Size)) : read<float>(rows[j] + at * Size);
      for (size_t i = 0; i < Height; ++i) totals[j][i] += weight * x[i * length + at];
    }
    for (size_t i = 0; i < Height; ++i) out.data[i * out.stride + first + j] = totals[j][i];
  }
}

template <size_t Size>
void multiply_floats(const Rows& weights, const FloatRows& x, const Output& out) {
  for (size_t first = 0; first < weights.count; first += kFloatTileWidth) {
    for (size_t i = 0; i < x.count;) {
      const bool is_whole = i + kFloatTileHeight <= x.count;
      const auto tile = is_whole ? float_tile<Size, kFloatTileHeight> : float_tile<Size, 1>;
      tile(weights, first, x.values + i * x.length, x.length, {out.data + i * out.stride, out.stride});
      i += is_whole ? kFloatTileHeight : 1;
    }
  }
}
