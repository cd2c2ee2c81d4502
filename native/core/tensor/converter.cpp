#include "core/tensor/converter.h"

#include <cstring>

#include "core/cpu/vectorized.h"
#include "core/tensor/elements.h"
#include "core/tensor/simd_casts.h"

// A cast widens a block of values to a type that holds them exactly, then narrows it. That rounds only once, and
// needs a loop per dtype and wide type rather than one per pair of dtypes.
namespace tensorspan {
namespace {

using namespace elements;
using Pass = Converter::Pass;
using Single = Float<float>;

constexpr int64_t kBlock = 512;

template <typename Wide>
using Holding = std::conditional_t<kIsComplex<Wide>, Complex<double>,
                                   std::conditional_t<std::is_integral_v<Wide>, Integer<Wide>, Float<Wide>>>;

template <typename From, typename To>
void convert(const std::byte* __restrict in, int64_t count, std::byte* __restrict out) {
  const auto* from = reinterpret_cast<const typename From::Stored*>(in);
  auto* to = reinterpret_cast<typename To::Stored*>(out);
  // Left to itself, GCC takes a small unsigned integer to a float by way of 64 bits.
  constexpr bool kIsSmall = std::is_integral_v<typename From::Wide> && sizeof(*from) <= 2 && std::is_same_v<To, Single>;
  using Via = std::conditional_t<kIsSmall, int32_t, typename From::Wide>;
  for (int64_t i = 0; i < count; ++i) to[i] = To::narrow(static_cast<Via>(From::widen(from[i])));
}

/// These are the members of `SimdCasts` for the pairs that have one.
template <typename From, typename To>
constexpr Pass SimdCasts::* kSimd = nullptr;
template <>
constexpr Pass SimdCasts::* kSimd<Half, Single> = &SimdCasts::float16_to_float32;
template <>
constexpr Pass SimdCasts::* kSimd<Single, Half> = &SimdCasts::float32_to_float16;
template <>
constexpr Pass SimdCasts::* kSimd<Single, BrainHalf> = &SimdCasts::float32_to_bfloat16;
template <>
constexpr Pass SimdCasts::* kSimd<Single, Integer<int32_t>> = &SimdCasts::float32_to_int32;

template <typename From, typename To>
Pass pass() {
  using Wide = typename From::Wide;
  constexpr bool kEncodes = std::is_same_v<typename To::Wide, float> && !std::is_same_v<To, Single>;
  // These are not worth compiling three times.
  constexpr bool kIsRare = kIsComplex<Wide> || kIsComplex<typename To::Wide> || std::is_same_v<Wide, uint64_t> ||
                           (kEncodes && !std::is_same_v<Wide, float>);
  if constexpr (std::is_same_v<From, To>) {
    return nullptr;
  } else if constexpr (kSimd<From, To> != nullptr) {
    const Pass simd = simd_casts().*kSimd<From, To>;
    return simd != nullptr ? simd : convert<From, To>;
  } else if constexpr (kIsRare) {
    return convert<From, To>;
  } else {
    return vectorized<convert<From, To>>();
  }
}

template <typename From>
Pass pass_to(DType dtype) {
  return visit(dtype, []<typename To>(To) { return pass<From, To>(); });
}

}  // namespace

Converter::Converter(DType from, DType to)
    : in_item_(static_cast<int64_t>(info(from).item_size)), out_item_(static_cast<int64_t>(info(to).item_size)) {
  if (from == to) return;
  if ((from == DType::Bool && to == DType::UInt8) || (from == DType::UInt8 && to == DType::Bool)) {
    narrow_ = pass<Integer<uint8_t>, Boolean>();
    return;
  }
  visit(from, [&]<typename From>(From) {
    if constexpr (std::is_integral_v<typename From::Wide> && sizeof(typename From::Stored) <= 4) {
      // Twice as many floats as 64-bit integers fit in a vector, and they hold 16 bits exactly.
      const bool is_to_float = visit(to, []<typename To>(To) { return std::is_same_v<typename To::Wide, float>; });
      if (to == DType::Float32 || (is_to_float && in_item_ <= 2)) {
        widen_ = pass<From, Single>();
        narrow_ = pass_to<Single>(to);
        return;
      }
    }
    widen_ = pass<From, Holding<typename From::Wide>>();
    narrow_ = pass_to<Holding<typename From::Wide>>(to);
  });
}

void Converter::operator()(const std::byte* in, int64_t count, std::byte* out) const {
  if (widen_ != nullptr && narrow_ != nullptr) {
    alignas(64) std::byte wide[kBlock * sizeof(std::complex<double>)];
    for (int64_t done = 0; done < count; done += kBlock) {
      const int64_t part = std::min(kBlock, count - done);
      widen_(in + done * in_item_, part, wide);
      narrow_(wide, part, out + done * out_item_);
    }
  } else if (const Pass only = widen_ != nullptr ? widen_ : narrow_) {
    only(in, count, out);
  } else {
    std::memcpy(out, in, static_cast<size_t>(count * in_item_));
  }
}

}  // namespace tensorspan
