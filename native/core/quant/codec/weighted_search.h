#pragma once

#include "core/quant/codec/search.h"

// The weighted search chooses the scales and codes of the K types that ggml chooses without an importance matrix, for
// an error in which large elements count for more. A small model's perplexity moves by several percent with the choice
// among equally good roundings, so only the same choice makes the same model.
//
// Each lane holds one group, as in search.h. Near ties are common, so the order of every sum and product here matters.
TENSORSPAN_BEGIN_KERNELS
namespace tensorspan::quant {
namespace {

/// A group whose magnitudes are all under this is taken for zeros.
constexpr float kNegligible = 1e-15f;

inline Floats magnitude(Floats values) { return reinterpret_cast<Floats>(reinterpret_cast<Ints>(values) & INT32_MAX); }

/// Gives the first value of the largest magnitude in each lane, with its sign.
inline Floats extremes_of(const Floats* x, size_t length) {
  Floats extreme{};
  for (size_t i = 0; i < length; ++i) extreme = magnitude(x[i]) > magnitude(extreme) ? x[i] : extreme;
  return extreme;
}

/// The sums of weighted least squares through the origin.
struct Moments {
  Floats qx{};
  Floats qq{};

  /// An element's weight is its square.
  Moments with(Floats x, Floats q) const { return {qx + x * x * x * q, qq + x * x * q * q}; }
  Moments without(Floats x, Floats q) const { return {qx - x * x * x * q, qq - x * x * q * q}; }
};

/// For q6_k: tries 19 grids, a tenth of a step apart.
inline Fit sweep_scale(const Grid& grid, const Floats* x) {
  const Floats lowest = splat(grid.lowest), highest = splat(grid.highest), extreme = extremes_of(x, 16);
  const auto moments_at = [&](int tenths) {
    const Floats inverse = (grid.lowest - 0.1f * static_cast<float>(tenths)) / extreme;
    Moments sums;
    for (size_t i = 0; i < 16; ++i) sums = sums.with(x[i], nearest(clamp(inverse * x[i], lowest, highest)));
    return sums;
  };
  const Moments plain = moments_at(0);
  Floats scale = plain.qq > 0 ? plain.qx / plain.qq : Floats{}, gain = scale * plain.qx;
  for (int tenths = -9; tenths <= 9; ++tenths) {
    if (tenths == 0) continue;
    const Moments sums = moments_at(tenths);
    const auto is_better = (sums.qq > 0) & (sums.qx * sums.qx > gain * sums.qq);
    scale = is_better ? sums.qx / sums.qq : scale;
    gain = is_better ? scale * sums.qx : gain;
  }
  return {magnitude(extreme) < kNegligible ? Floats{} : scale, Floats{}};
}

/// For q3_k: starts from the plain grid, and moves one code at a time to where the scale of the others would put it.
inline Fit descend_to_scale(const Grid& grid, const Floats* x) {
  const Floats lowest = splat(grid.lowest), highest = splat(grid.highest), extreme = extremes_of(x, 16);
  const Floats inverse = lowest / extreme;
  Floats q[16];
  Moments sums;
  for (size_t i = 0; i < 16; ++i) {
    q[i] = nearest(clamp(inverse * x[i], lowest, highest));
    sums = sums.with(x[i], q[i]);
  }
  for (int pass = 0; pass < 5; ++pass) {
    Ints has_moved{};
    for (size_t i = 0; i < 16; ++i) {
      const Moments others = sums.without(x[i], q[i]);
      const Floats moved = nearest(clamp(x[i] * others.qq / others.qx, lowest, highest));
      const Moments next = others.with(x[i], moved);
      const Ints moves = (others.qx > 0) & (moved != q[i]) & (next.qq > 0) &
                         (next.qx * next.qx * sums.qq > sums.qx * sums.qx * next.qq);
      q[i] = moves ? moved : q[i];
      sums = {moves ? next.qx : sums.qx, moves ? next.qq : sums.qq};
      has_moved |= moves;
    }
    int32_t any = 0;
    for (size_t lane = 0; lane < kLanes; ++lane) any |= has_moved[lane];
    if (any == 0) break;
  }
  return {(magnitude(extreme) >= kNegligible) & (sums.qq > 0) ? sums.qx / sums.qq : Floats{}, Floats{}};
}

/// For the types that have mins: tries grids that are a tenth of a step apart, each from the best origin so far. For
/// q2_k the error is absolute, and an element's weight is its magnitude. For the others the error is squared, and the
/// weight also has the group's root mean square.
template <const Grid& kGrid>
Fit sweep_scale_and_min(const Floats* x) {
  constexpr size_t kLength = kGrid.group_length;
  constexpr bool kIsAbsolute = kGrid.highest == 3;
  constexpr float kFirstStretch = kGrid.highest == 15 ? -1 : -0.5f;
  constexpr int kTrials = kGrid.highest == 15 ? 21 : 16;
  const Floats highest = splat(kGrid.highest);

  Floats origin{}, top = x[0], base{};
  for (size_t i = 0; i < kLength; ++i) {
    origin = lesser(x[i], origin);
    top = greater(x[i], top);
    if (!kIsAbsolute) base += x[i] * x[i];
  }
  for (size_t lane = 0; lane < kLanes; ++lane) base[lane] = std::sqrt(base[lane] / kLength);
  Floats weights[kLength], q[kLength], w1{}, wx{};
  for (size_t i = 0; i < kLength; ++i) {
    weights[i] = base + magnitude(x[i]);
    w1 += weights[i];
    wx += weights[i] * x[i];
  }
  const auto error_of = [&](Floats step, Floats start) {
    Floats error{};
    for (size_t i = 0; i < kLength; ++i) {
      const Floats miss = step * q[i] + start - x[i];
      error += weights[i] * (kIsAbsolute ? magnitude(miss) : miss * miss);
    }
    return error;
  };

  const Ints is_flat = top == origin;
  const Floats plain = highest / (top - origin);
  for (size_t i = 0; i < kLength; ++i) q[i] = nearest(clamp(plain * (x[i] - origin), Floats{}, highest));
  Floats scale = 1 / plain, least = error_of(scale, origin);
  for (int trial = 0; trial < kTrials; ++trial) {
    const Floats inverse = (kFirstStretch + 0.1f * static_cast<float>(trial) + kGrid.highest) / (top - origin);
    Floats wq{}, wqq{}, wqx{};
    for (size_t i = 0; i < kLength; ++i) {
      q[i] = nearest(clamp(inverse * (x[i] - origin), Floats{}, highest));
      const Floats weighted = weights[i] * q[i];
      wq += weighted;
      wqq += weighted * q[i];
      wqx += weighted * x[i];
    }
    const Floats determinant = w1 * wqq - wq * wq, free_start = (wqq * wx - wq * wqx) / determinant;
    // A min cannot be negative, so the grid starts at or under 0.
    const Floats step = free_start > 0 ? wqx / wqq : (w1 * wqx - wx * wq) / determinant;
    const Floats start = free_start > 0 ? Floats{} : free_start, error = error_of(step, start);
    const Ints is_better = ~is_flat & (determinant > 0) & (error < least);
    least = is_better ? error : least;
    scale = is_better ? step : scale;
    origin = is_better ? start : origin;
  }
  return {is_flat ? Floats{} : scale, -origin};
}

/// Rounds a block's scales, or its mins, to multiples of a float16, which it returns. The largest gets the furthest
/// one.
inline uint16_t round_to_multiples(const Grid& grid, const float* values, size_t count, int* multiples) {
  float extreme = 0;
  for (size_t g = 0; g < count; ++g) {
    if ((grid.has_min() ? values[g] : std::fabs(values[g])) > std::fabs(extreme)) extreme = values[g];
  }
  std::fill_n(multiples, count, 0);
  if (std::fabs(extreme) < kNegligible) return 0;
  const float reach = grid.has_min() ? grid.highest_factor : grid.lowest_factor, inverse = reach / extreme;
  const float factor = grid.has_min() ? extreme / reach : 1 / inverse;
  for (size_t g = 0; g < count; ++g) {
    const Floats wanted = clamp(splat(inverse * values[g]), splat(grid.lowest_factor), splat(grid.highest_factor));
    multiples[g] = static_cast<int>(nearest(wanted)[0]);
  }
  return float_to_half(std::clamp(factor, -kLargestHalf, kLargestHalf));
}

/// Divides, where `round_group` multiplies by the inverse.
inline void divide_group(const Grid& grid, const float* in, float scale, float min, uint8_t* codes) {
  const Floats lowest = splat(grid.lowest), highest = splat(grid.highest);
  int32_t wide[kLongestGroup];
  for (size_t at = 0; at < grid.group_length; at += kLanes) {
    const Floats q = nearest(clamp((load_floats(in + at) + min) / scale, lowest, highest));
    const Ints whole = __builtin_convertvector(q - lowest, Ints);
    std::memcpy(wide + at, &whole, sizeof whole);
  }
  for (size_t i = 0; i < grid.group_length; ++i) codes[i] = static_cast<uint8_t>(wide[i]);
}

/// Makes the choices for `count` blocks, at most `kBatch`.
template <const Grid& kGrid>
void weighted_search(const float* in, size_t count, Choice* choices) {
  constexpr size_t kLength = kGrid.group_length, kPerBlock = kSuperBlock / kLength;
  const size_t groups = count * kPerBlock;
  float scales[kMostGroups], mins[kMostGroups];
  for (size_t first = 0; first < groups; first += kLanes) {
    Floats x[kLength];
    transpose_groups(in, kLength, first, groups, x);
    Fit fit;
    if constexpr (kGrid.has_min()) {
      fit = sweep_scale_and_min<kGrid>(x);
    } else {
      fit = kGrid.highest == 3 ? descend_to_scale(kGrid, x) : sweep_scale(kGrid, x);
    }
    std::memcpy(scales + first, &fit.scale, sizeof(Floats));
    std::memcpy(mins + first, &fit.min, sizeof(Floats));
  }
  for (size_t b = 0; b < count; ++b) {
    Choice& choice = choices[b];
    choice.d = round_to_multiples(kGrid, scales + b * kPerBlock, kPerBlock, choice.scales);
    choice.dmin = round_to_multiples(kGrid, mins + b * kPerBlock, kPerBlock, choice.mins);
    const float d = half_to_float(choice.d), dmin = half_to_float(choice.dmin);
    for (size_t g = 0; g < kPerBlock; ++g) {
      divide_group(kGrid, in + b * kSuperBlock + g * kLength, d * static_cast<float>(choice.scales[g]),
                   dmin * static_cast<float>(choice.mins[g]), choice.codes + g * kLength);
    }
  }
}

}  // namespace
}  // namespace tensorspan::quant
TENSORSPAN_END_KERNELS
