#include "core/compute/random.h"

#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "core/base/error.h"
#include "core/compute/reduce/cursor.h"
#include "core/tensor/minifloat.h"

// A seed must give the same bits on every machine. So this file has one version for all instruction sets, is compiled
// without fused multiply-adds, and has its own logarithm, sine and cosine: the C library's vary with the processor.
namespace tensorspan {
namespace {

constexpr int64_t kBlock = 256;
using Words = std::array<uint64_t, kBlock>;
using Values = std::array<double, kBlock>;

/// This is the second word of the key, so that the two distributions are independent under one seed.
enum class Stream : uint64_t { Uniform, Normal };

void philox(uint64_t counter, uint64_t key0, uint64_t key1, uint64_t* out) {
  uint64_t a = counter, b = 0, c = 0, d = 0;
  for (int round = 0; round < 10; ++round) {
    const __uint128_t first = __uint128_t{a} * 0xD2E7470EE14C6C93;
    const __uint128_t second = __uint128_t{c} * 0xCA5A826395121157;
    a = static_cast<uint64_t>(second >> 64) ^ b ^ key0;
    b = static_cast<uint64_t>(second);
    c = static_cast<uint64_t>(first >> 64) ^ d ^ key1;
    d = static_cast<uint64_t>(first);
    key0 += 0x9E3779B97F4A7C15;
    key1 += 0xBB67AE8584CAA73B;
  }
  out[0] = a, out[1] = b, out[2] = c, out[3] = d;
}

/// With no more digits than the dtype has, so that none rounds up to 1.
void to_uniform(const Words& words, int digits, Values& values) {
  const double step = 1 / static_cast<double>(int64_t{1} << digits);
  for (size_t i = 0; i < kBlock; ++i) {
    values[i] = static_cast<double>(static_cast<int64_t>(words[i] >> (64 - digits))) * step;
  }
}

/// Gives the top 52 bits as a number in [1, 2).
double one_to_two(uint64_t word) { return std::bit_cast<double>(word >> 12 | std::bit_cast<uint64_t>(1.0)); }

/// For a positive, normal `x` = m 2^e, with m near 1, the result is e ln 2 + 2 atanh((m - 1) / (m + 1)).
double logarithm(double x) {
  constexpr auto kLowest = std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2);
  const auto bits = std::bit_cast<uint64_t>(x);
  const uint64_t exponent = (bits - kLowest + std::bit_cast<uint64_t>(1.0)) >> 52;
  const auto m = std::bit_cast<double>(bits - ((exponent - 1023) << 52));
  const double s = (m - 1) / (m + 1);
  double series = 0;
  for (int n = 21; n > 0; n -= 2) series = series * (s * s) + 1.0 / n;
  return (static_cast<int32_t>(exponent) - 1023) * std::numbers::ln2 + 2 * s * series;
}

/// This is Box and Muller's transform: each pair of words is a radius and an angle.
void to_normal(const Words& words, Values& values) {
  std::array<double, kBlock / 2> squared_radii;
  for (size_t i = 0; i < kBlock; i += 2) {
    squared_radii[i / 2] = -2 * logarithm(2 - one_to_two(words[i]));
    // A quarter of an angle in [-pi, pi) is small enough for the series, and is then doubled twice.
    const double quarter = (one_to_two(words[i + 1]) - 1.5) * (std::numbers::pi / 2);
    const double square = quarter * quarter;
    double sine = 1, cosine = 1;
    for (int n = 16; n > 0; n -= 2) {
      sine = 1 - sine * (square * (1.0 / (n * (n + 1))));
      cosine = 1 - cosine * (square * (1.0 / (n * (n - 1))));
    }
    sine *= quarter;
    const double half_sine = 2 * sine * cosine;
    const double half_cosine = (cosine - sine) * (cosine + sine);
    values[i] = (half_cosine - half_sine) * (half_cosine + half_sine);
    values[i + 1] = 2 * half_sine * half_cosine;
  }
  for (size_t i = 0; i < kBlock; i += 2) {
    const double radius = std::sqrt(squared_radii[i / 2]);
    values[i] *= radius;
    values[i + 1] *= radius;
  }
}

template <typename Real>
void write_real(const Values& values, int64_t count, std::byte* out) {
  std::copy_n(values.begin(), count, reinterpret_cast<Real*>(out));
}

template <typename Format>
void write_half(const Values& values, int64_t count, std::byte* out) {
  std::transform(values.begin(), values.begin() + count, reinterpret_cast<uint16_t*>(out),
                 [](double value) { return Format::encode(value); });
}

struct Target {
  int digits;
  void (*write)(const Values& values, int64_t count, std::byte* out);
};

Target target_for(Stream stream, DType dtype) {
  if (dtype == DType::Float64) return {53, write_real<double>};
  if (dtype == DType::Float32) return {24, write_real<float>};
  if (dtype == DType::Float16) return {11, write_half<Minifloat<5, 10, 15, Specials::Ieee>>};
  if (dtype == DType::BFloat16) return {8, write_half<Minifloat<8, 7, 127, Specials::Ieee>>};
  fail(Code::DType, stream == Stream::Uniform ? "rand" : "randn",
       ": the dtype must be float16, bfloat16, float32 or float64, but it is ", info(dtype).name, ".");
}

Tensor generate(Stream stream, DType dtype, Dims shape, uint64_t seed) {
  const Target target = target_for(stream, dtype);
  Tensor result = Tensor::empty(dtype, std::move(shape));
  const auto item = static_cast<int64_t>(info(dtype).item_size);
  split_tasks(divide_up(result.size(), kBlock), kBlock * 16, [&](int64_t begin, int64_t end) {
    Words words;
    Values values;
    for (int64_t at = begin * kBlock; at < end * kBlock; at += kBlock) {
      // The counter starts at 1, as NumPy's does.
      for (size_t i = 0; i < kBlock; i += 4) {
        philox((static_cast<uint64_t>(at) + i) / 4 + 1, seed, static_cast<uint64_t>(stream), &words[i]);
      }
      stream == Stream::Uniform ? to_uniform(words, target.digits, values) : to_normal(words, values);
      target.write(values, std::min(kBlock, result.size() - at), result.data() + at * item);
    }
  });
  return result;
}

}  // namespace

Tensor random_uniform(DType dtype, Dims shape, uint64_t seed) {
  return generate(Stream::Uniform, dtype, std::move(shape), seed);
}

Tensor random_normal(DType dtype, Dims shape, uint64_t seed) {
  return generate(Stream::Normal, dtype, std::move(shape), seed);
}

}  // namespace tensorspan
