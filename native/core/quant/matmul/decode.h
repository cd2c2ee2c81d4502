// Unpacks a span of any packing. avx2.cpp and avx512.cpp each include this in their own namespace, after defining the
// vector operations that it uses. A vector holds `kLanes` of a span's lanes, starting at `First`.

struct Decoded {
  /// The integers are ordered as `RoundedSpan::quads`.
  Ints quads[4];
  Floats scales;
  /// Only a group's last lane counts.
  Floats offsets;
};

template <size_t First>
TENSORSPAN_KERNEL_INLINE Ints lanes_of(const PerLane& values) {
  return load<Ints>(values.data() + First);
}

/// Moves the field to bit `To` of each byte that `Ones` marks, and clears all else.
template <const Field& Of, size_t First, int To, uint32_t Ones>
TENSORSPAN_KERNEL_INLINE Ints isolate(Ints bytes) {
  static constexpr PerLane kDown = per_lane([](int l) { return Of.shifts[l] - To; });
  return shift_down<kDown, First>(bytes) & static_cast<int32_t>((((1u << Of.width) - 1) << To) * Ones);
}

/// Gives a field of the scales, all of which lie within 16 bytes.
template <typename Packing, const Field& Of, size_t First, int To = 0>
TENSORSPAN_KERNEL_INLINE Ints scale_field(const std::byte* span) {
  static constexpr int kStart = std::min(std::ranges::min(Of.offsets) / 16 * 16, Packing::kBytes - 16);
  static constexpr PerLane kPicks = per_lane([](int l) { return Of.offsets[l] - kStart; });
  return isolate<Of, First, To, 1>(pick_bytes(span + kStart, lanes_of<First>(kPicks)));
}

template <typename Packing, size_t First>
TENSORSPAN_KERNEL_INLINE Ints six_bit_scales(const std::byte* span) {
  return scale_field<Packing, Packing::kScalesLow, First>(span) |
         scale_field<Packing, Packing::kScalesHigh, First, 4>(span);
}

/// Gives the two f16 values at `at`, in even and odd lanes, the second negated: a K type subtracts its minimums.
TENSORSPAN_KERNEL_INLINE Floats factor_pair(const std::byte* at) {
  return repeat_halves(read<uint32_t>(at) ^ 0x80000000u);
}

TENSORSPAN_KERNEL_INLINE Floats factor(const std::byte* at) { return repeat_half(read<uint16_t>(at)); }

template <typename Packing, size_t First>
TENSORSPAN_KERNEL_INLINE void decode_scales(const std::byte* span, Decoded& out) {
  if constexpr (requires { Packing::kHalves; }) {
    out.offsets = gather_halves<Packing::kHalves, First, Packing::kBytes>(span);
    out.scales = Packing::kEncoding.has_offset ? even_lanes(out.offsets) : out.offsets;
  } else if constexpr (std::is_same_v<Packing, Q2_K>) {
    const Floats factors = factor_pair(span + Packing::kFactors);
    out.scales = to_floats(scale_field<Packing, Packing::kScales, First>(span)) * even_lanes(factors);
    out.offsets = to_floats(scale_field<Packing, Packing::kMinimums, First>(span)) * odd_lanes(factors);
  } else if constexpr (std::is_same_v<Packing, Q3_K>) {
    out.scales = to_floats(six_bit_scales<Packing, First>(span) - 32) * factor(span + Packing::kFactors);
  } else if constexpr (std::is_same_v<Packing, Q6_K>) {
    out.scales = to_floats(widen_signed(span + Packing::kScales + First)) * factor(span + Packing::kFactors);
  } else if constexpr (std::is_same_v<Packing, Q8_K>) {
    out.scales = repeat(read<float>(span + Packing::kFactors));
  } else {
    out.offsets = to_floats(six_bit_scales<Packing, First>(span)) * factor_pair(span + Packing::kFactors);
    out.scales = even_lanes(out.offsets);
  }
}

template <typename Packing, size_t First>
TENSORSPAN_KERNEL_INLINE Decoded decode(const std::byte* span) {
  constexpr uint32_t kEachByte = 0x01010101;
  Decoded out{};
  gather_quads<Packing::kLow, First>(span, out.quads);
  TENSORSPAN_UNROLLED
  for (Ints& quad : out.quads) {
    quad = Packing::kBits == 8 ? from_signed(quad) : isolate<Packing::kLow, First, 0, kEachByte>(quad);
  }
  if constexpr (requires { Packing::kHigh; }) {
    Ints high[4];
    gather_quads<Packing::kHigh, First>(span, high);
    TENSORSPAN_UNROLLED
    for (int j = 0; j < 4; ++j) out.quads[j] |= isolate<Packing::kHigh, First, Packing::kLow.width, kEachByte>(high[j]);
  } else if constexpr (Packing::kBits == 5) {
    const Ints bits = gather_words<Packing::kFifthBits, First, Packing::kBytes>(span);
    // The product has a copy of the nibble every 7 bits, which brings its bit i to bit 4 of byte i.
    TENSORSPAN_UNROLLED
    for (int j = 0; j < 4; ++j) out.quads[j] |= (bits >> 4 * j & 15) * 0x02040810 & 0x10101010;
  }
  decode_scales<Packing, First>(span, out);
  return out;
}
