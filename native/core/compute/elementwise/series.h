#pragma once

#include <array>
#include <cstddef>

// These are the constants of vector_math.h. Coefficients are listed from the lowest power up.
namespace tensorspan::elementwise {

/// Gives 1 / first!, sign / (first + step)!, 1 / (first + 2 step)! and so on: Taylor's series of exp, sin and cos.
template <typename T, size_t Count>
constexpr std::array<T, Count> factorial_series(int first, int step, int sign) {
  std::array<T, Count> terms{};
  double term = 1;
  for (int i = 0, n = 1; i < static_cast<int>(Count); ++i, term *= sign) {
    for (; n <= first + i * step; ++n) term /= n;
    terms[static_cast<size_t>(i)] = static_cast<T>(term);
  }
  return terms;
}

/// Gives 2/3, 2/5, 2/7 and so on: the series of 2 atanh, after its first term.
template <typename T, size_t Count>
constexpr std::array<T, Count> atanh_series() {
  std::array<T, Count> terms{};
  for (size_t i = 0; i < Count; ++i) terms[i] = static_cast<T>(2 / static_cast<double>(2 * i + 3));
  return terms;
}

/// An array that is named for one number holds parts whose sum is that number, to more bits than `T` has.
///
/// `kNormalTail` is the Chebyshev interpolant of (a + 4) e^(a^2 / 2) Phi(-a) in (a - 4) / (a + 4), for a from 0 to
/// `kNormalLimit`, where Phi is the normal distribution. `kGeluLinear` is sqrt(8 / pi), and `kGeluCubic` 0.044715 of
/// it.
template <typename T>
struct Constants;

template <>
struct Constants<float> {
  static constexpr size_t kExpTerms = 6, kLogTerms = 4, kSinTerms = 4, kCosTerms = 5;
  static constexpr float kExpLimit = 120, kNormalLimit = 15, kAngleLimit = 0x1p17f;
  static constexpr std::array kLn2{0.693147182f, -1.90465421e-09f};
  static constexpr std::array kHalfPi{1.57079637f, -4.37113883e-08f, -1.71512451e-15f};
  static constexpr std::array kGeluLinear{1.59576917f, -4.53406805e-08f};
  static constexpr std::array kGeluCubic{0.0713548139f, 2.39883247e-09f};
  static constexpr std::array kNormalTail{0.755285144f,    -0.607896686f,   0.387137353f,    -0.186521277f,
                                          0.0603975318f,   -0.00754526816f, -0.00348931737f, 0.00164521928f,
                                          0.000171054606f, -0.00023179868f, -5.15565916e-05f};
};

template <>
struct Constants<double> {
  static constexpr size_t kExpTerms = 12, kLogTerms = 10, kSinTerms = 8, kCosTerms = 8;
  static constexpr double kExpLimit = 800, kNormalLimit = 39, kAngleLimit = 0x1p30;
  static constexpr std::array kLn2{0.6931471805599453, 2.3190468138462996e-17};
  static constexpr std::array kHalfPi{1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33};
  static constexpr std::array kGeluLinear{1.5957691216057308, -9.96930880911092e-17};
  static constexpr std::array kGeluCubic{0.07135481627260025, -6.175149918155315e-19};
  static constexpr std::array kNormalTail{
      0.7552851304157515,     -0.6078966419718921,     0.38713740074221453,     -0.18652185795965726,
      0.06039657489093656,    -0.007540188966726791,   -0.003479692367393595,   0.0016308184575887011,
      0.00013334431240964574, -0.000231094935169459,   -1.9082584797734333e-06, 3.5144686053003464e-05,
      7.166663245221031e-07,  -5.9201733230161025e-06, -6.296965605815823e-07,  1.0215540371961016e-06,
      2.7180452962592834e-07, -1.549649174224745e-07,  -8.540841815685125e-08,  1.3280797787310328e-08,
      1.961961086135556e-08,  1.91827702037334e-09,    -2.5220994578780736e-09, -7.262419810409579e-10};
};

}  // namespace tensorspan::elementwise
