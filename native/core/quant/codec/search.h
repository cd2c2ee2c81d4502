#pragma once

#include "core/quant/codec/lanes.h"

// The search chooses the scales and codes of the K types, for the least squared error.
//
// Each lane holds one group, so no step sums across lanes. A group is first fitted by itself: it is rounded on several
// grids, and each rounding gets its best scale and min by least squares. The block's two float16 factors follow from
// the largest of those. Then each group tries the integer multiples of them that are nearest to its own fit.
TENSORSPAN_BEGIN_KERNELS
namespace tensorspan::quant {
namespace {

constexpr size_t kSuperBlock = 256;
/// A batch has enough blocks to fill the widest vector with groups.
constexpr size_t kBatch = 2;
constexpr size_t kLongestGroup = 32;
constexpr size_t kMostGroups = kBatch * 16;

/// An element is d S q - dmin M.
struct Grid {
  size_t group_length;
  /// These are the limits of q. A type whose codes are signed has no M.
  float lowest;
  float highest;
  /// These are the limits of S, and of M.
  float lowest_factor;
  float highest_factor;
  /// These are the grids that are tried: the group's extremes lie this many steps inside, or if negative outside, the
  /// ends.
  std::span<const float> margins;

  constexpr bool has_min() const { return lowest == 0; }
};

constexpr float kMarginsQ2[] = {0, -0.3f, -0.6f};
constexpr float kMarginsQ3[] = {0, -0.25f, -0.5f, -0.8f, 0.25f, 0.5f, 0.75f, 1};
constexpr float kMarginsQ4[] = {0, -0.2f, -0.45f, 0.25f};
constexpr float kMarginsQ5[] = {0, -0.3f, 0.3f, 0.65f};
constexpr float kMarginsQ6[] = {0, -0.2f, -0.4f, 0.2f, 0.4f, 0.6f, 0.8f, 1, 1.25f, 1.5f, 1.75f, 2, 2.3f, 2.6f, 3, 3.4f};

constexpr Grid kGridQ2{16, 0, 3, 0, 15, kMarginsQ2};
constexpr Grid kGridQ3{16, -4, 3, -32, 31, kMarginsQ3};
constexpr Grid kGridQ4{32, 0, 15, 0, 63, kMarginsQ4};
constexpr Grid kGridQ5{32, 0, 31, 0, 63, kMarginsQ5};
constexpr Grid kGridQ6{16, -32, 31, -128, 127, kMarginsQ6};

/// A choice describes one block, before its bits are packed.
struct Choice {
  uint16_t d;
  uint16_t dmin;
  int scales[16];
  int mins[16];
  /// The codes are counted from `Grid::lowest`.
  uint8_t codes[kSuperBlock];
};

/// In each lane of a fit, an element is scale q - min.
struct Fit {
  Floats scale;
  Floats min;
};

/// A smaller gain than this share of a group's energy is rounding noise. Ignoring it keeps the plainest grid.
constexpr float kNoise = 1e-6f;

/// Gives 0 where the divisor is too small for any float16 factor to matter.
inline Floats divide(Floats a, Floats b) { return greater(b, -b) > 1e-15f ? a / b : Floats{}; }

Fit fit_scale(const Grid& grid, const Floats* x) {
  const Floats lowest = splat(grid.lowest), highest = splat(grid.highest);
  Floats low{}, high{};
  for (size_t i = 0; i < grid.group_length; ++i) {
    low = lesser(x[i], low);
    high = greater(x[i], high);
  }
  // The negative codes reach further, so the extreme goes there.
  const Floats unit = divide(splat(1), -low > high ? low : high);
  Floats best_scale{}, best_gain{};
  for (const float margin : grid.margins) {
    const Floats inverse = unit * (grid.lowest + margin);
    Floats qq{}, qx{};
    for (size_t i = 0; i < grid.group_length; ++i) {
      const Floats q = nearest(clamp(x[i] * inverse, lowest, highest));
      qq += q * q;
      qx += q * x[i];
    }
    const Floats scale = divide(qx, qq), gain = scale * qx;
    const auto is_better = gain > best_gain * (1 + kNoise);
    best_scale = is_better ? scale : best_scale;
    best_gain = is_better ? gain : best_gain;
  }
  return {best_scale, Floats{}};
}

Fit fit_scale_and_min(const Grid& grid, const Floats* x) {
  const Floats highest = splat(grid.highest);
  const auto length = static_cast<float>(grid.group_length);
  // A min cannot be negative, so every grid starts at or under 0.
  Floats low{}, high = x[0], sum{}, energy{};
  for (size_t i = 0; i < grid.group_length; ++i) {
    low = lesser(x[i], low);
    high = greater(x[i], high);
    sum += x[i];
    energy += x[i] * x[i];
  }
  const Floats unit = divide(splat(1), high - low), mean = sum / length;
  Fit best{Floats{}, -low};
  Floats best_gain{};
  for (const float below : grid.margins) {
    for (const float above : grid.margins) {
      const Floats inverse = unit * (grid.highest - below - above), shift = below - low * inverse;
      Floats q1{}, qq{}, qx{};
      for (size_t i = 0; i < grid.group_length; ++i) {
        const Floats q = nearest(clamp(x[i] * inverse + shift, Floats{}, highest));
        q1 += q;
        qq += q * q;
        qx += q * x[i];
      }
      const Floats covariance = qx - q1 * mean, variance = qq - q1 * q1 / length;
      const Floats free_scale = divide(covariance, variance), free_min = free_scale * q1 / length - mean;
      const auto is_free = free_min > 0;
      const Floats scale = is_free ? free_scale : divide(qx, qq);
      const Floats gain = is_free ? free_scale * covariance + mean * sum : scale * qx;
      const auto is_better = gain > best_gain + energy * kNoise;
      best.scale = is_better ? scale : best.scale;
      best.min = is_better ? greater(free_min, Floats{}) : best.min;
      best_gain = is_better ? gain : best_gain;
    }
  }
  return best;
}

/// Gives the float16 that makes the largest of `values` the multiple `reach` of it.
uint16_t common_factor(const float* values, size_t count, float reach) {
  float extreme = 0;
  for (size_t i = 0; i < count; ++i) extreme = std::fabs(values[i]) > std::fabs(extreme) ? values[i] : extreme;
  if (extreme == 0) return 0;
  const float exact = extreme / reach;
  // Subnormal factors are so coarse that rounding one down would clip the largest group, or lose the block.
  const float magnitude =
      std::fabs(exact) < 0x1p-18f ? std::ceil(std::fabs(exact) * 0x1p24f) * 0x1p-24f : std::fabs(exact);
  return float_to_half(std::copysign(magnitude < kLargestHalf ? magnitude : kLargestHalf, exact));
}

/// Gives the integers S and M, near those that `wanted` asks for, that leave the least error.
Fit choose_multiples(const Grid& grid, const Floats* x, const Fit& wanted, const Fit& factors) {
  const Floats lowest = splat(grid.lowest), highest = splat(grid.highest);
  const Floats least = splat(grid.lowest_factor), most = splat(grid.highest_factor);
  const Floats near_scale = nearest(clamp(divide(wanted.scale, factors.scale), least, most));
  const Floats near_min = nearest(clamp(divide(wanted.min, factors.min), least, most));
  constexpr float kSteps[] = {0, 1, -1};
  Fit best{near_scale, near_min};
  Floats best_error = splat(INFINITY);
  for (const float scale_step : kSteps) {
    const Floats s = clamp(near_scale + scale_step, least, most);
    const Floats scale = factors.scale * s, inverse = divide(splat(1), scale);
    for (size_t step = 0; step < (grid.has_min() ? 3 : 1); ++step) {
      const Floats m = clamp(near_min + kSteps[step], least, most), min = factors.min * m;
      Floats error{};
      for (size_t i = 0; i < grid.group_length; ++i) {
        const Floats raised = x[i] + min;
        const Floats miss = nearest(clamp(raised * inverse, lowest, highest)) * scale - raised;
        error += miss * miss;
      }
      const auto is_better = error < best_error;
      best.scale = is_better ? s : best.scale;
      best.min = is_better ? m : best.min;
      best_error = is_better ? error : best_error;
    }
  }
  return best;
}

void round_group(const Grid& grid, const float* in, float scale, float min, uint8_t* codes) {
  const Floats lowest = splat(grid.lowest), highest = splat(grid.highest);
  const float inverse = scale != 0 ? 1 / scale : 0;
  for (size_t first = 0; first < grid.group_length; first += 16) {
    int32_t wide[16];
    for (size_t at = 0; at < 16; at += kLanes) {
      const Floats q = nearest(clamp((load_floats(in + first + at) + min) * inverse, lowest, highest));
      const Ints whole = __builtin_convertvector(q - lowest, Ints);
      std::memcpy(wide + at, &whole, sizeof whole);
    }
#pragma GCC unroll 1
    for (size_t i = 0; i < 16; ++i) codes[first + i] = static_cast<uint8_t>(wide[i]);
  }
}

/// Puts the groups from `first` on into the lanes of `x`. Where `in` has too few, the spare lanes repeat a group.
inline void transpose_groups(const float* in, size_t length, size_t first, size_t count, Floats* x) {
  float transposed[kLongestGroup * kLanes];
  for (size_t lane = 0; lane < kLanes; ++lane) {
    const float* group = in + (first + lane < count ? first + lane : 0) * length;
    for (size_t i = 0; i < length; ++i) transposed[i * kLanes + lane] = group[i];
  }
  std::memcpy(x, transposed, length * sizeof(Floats));
}

/// Makes the choices for `count` blocks, at most `kBatch`.
void search(const Grid& grid, const float* in, size_t count, Choice* choices) {
  const size_t length = grid.group_length, per_block = kSuperBlock / length, groups = count * per_block;
  const size_t vectors = (groups + kLanes - 1) / kLanes;
  Floats columns[kBatch * kSuperBlock / kLanes];
  Fit fits[kMostGroups / kLanes];
  float scales[kMostGroups] = {}, mins[kMostGroups] = {};
  for (size_t v = 0; v < vectors; ++v) {
    Floats* x = columns + v * length;
    transpose_groups(in, length, v * kLanes, groups, x);
    fits[v] = grid.has_min() ? fit_scale_and_min(grid, x) : fit_scale(grid, x);
    std::memcpy(scales + v * kLanes, &fits[v].scale, sizeof(Floats));
    std::memcpy(mins + v * kLanes, &fits[v].min, sizeof(Floats));
  }

  const float reach = grid.has_min() ? grid.highest_factor : grid.lowest_factor;
  float d[kMostGroups] = {}, dmin[kMostGroups] = {};
  for (size_t b = 0; b < count; ++b) {
    choices[b].d = common_factor(scales + b * per_block, per_block, reach);
    choices[b].dmin = common_factor(mins + b * per_block, per_block, reach);
    std::fill_n(d + b * per_block, per_block, half_to_float(choices[b].d));
    std::fill_n(dmin + b * per_block, per_block, half_to_float(choices[b].dmin));
  }

  for (size_t v = 0; v < vectors; ++v) {
    const Fit factors{load_floats(d + v * kLanes), load_floats(dmin + v * kLanes)};
    const Fit multiples = choose_multiples(grid, columns + v * length, fits[v], factors);
    std::memcpy(scales + v * kLanes, &multiples.scale, sizeof(Floats));
    std::memcpy(mins + v * kLanes, &multiples.min, sizeof(Floats));
  }
  for (size_t b = 0, at = 0; b < count; ++b) {
    for (size_t g = 0; g < per_block; ++g, ++at) {
      choices[b].scales[g] = static_cast<int>(scales[at]);
      choices[b].mins[g] = static_cast<int>(mins[at]);
      round_group(grid, in + at * length, d[at] * scales[at], dmin[at] * mins[at], choices[b].codes + g * length);
    }
  }
}

}  // namespace
}  // namespace tensorspan::quant
TENSORSPAN_END_KERNELS
