// This header is included after fold_loops.h, once for each instruction set.

/// Gives the exponential of values that are at most 0, or NaN. Unlike a general exponential it cannot overflow, and it
/// gives 0 in place of a subnormal number, on which some processors are a hundred times slower.
template <typename T>
Vector<T> exp_of_negative(Vector<T> x) {
  using V = Vector<T>;
  using Limits = std::numeric_limits<T>;
  using Words = Vector<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;
  constexpr T kLowest = sizeof(T) == 4 ? -87.3 : -708.3;
  // Adding this rounds to an integer, and leaves it in the lowest bits as a biased exponent.
  constexpr T kRounder = T{3} / 2 / Limits::epsilon() + (Limits::max_exponent - 1);
  // These are ln 2 in two parts, of which the first multiplies exactly.
  constexpr T kHigh = sizeof(T) == 4 ? 0x1.62e4p-1 : 0x1.62e42feep-1;
  constexpr T kLow = sizeof(T) == 4 ? 0x1.7f7d1cf79abcap-20 : 0x1.a39ef35793c76p-33;
  constexpr int kDegree = sizeof(T) == 4 ? 7 : 13;
  static constexpr auto kTerms = elementwise::factorial_series<T, kDegree + 1>(0, 1, 1);

  const V rounded = x * std::numbers::log2e_v<T> + kRounder;
  const V power = rounded - kRounder;
  const V rest = x - power * kHigh - power * kLow;
  V series = V{} + kTerms[kDegree];
#pragma GCC unroll 16
  for (int n = kDegree - 1; n >= 0; --n) series = series * rest + kTerms[n];
  const V scale = reinterpret_cast<V>(reinterpret_cast<Words>(rounded) << (Limits::digits - 1));
  return x < kLowest ? V{} : series * scale;
}

template <typename T>
T exp_along(const T* in, int64_t count, T shift, T* out) {
  using V = Vector<T>;
  constexpr int64_t kLanes = sizeof(V) / sizeof(T);
  V sums{};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const V powers = exp_of_negative<T>(load<V>(in + i) - shift);
    store(out + i, powers);
    sums += powers;
  }
  if (i < count) {
    constexpr T kPadding = -std::numeric_limits<T>::infinity();
    V last = V{} + kPadding;
    for (int64_t lane = 0; lane < kLanes && i + lane < count; ++lane) last[lane] = in[i + lane];
    const V powers = exp_of_negative<T>(last - shift);
    for (int64_t lane = 0; lane < kLanes && i + lane < count; ++lane) out[i + lane] = powers[lane];
    sums += powers;
  }
  return fold_lanes<Fold::Sum, T, sizeof(V)>(sums);
}

template <typename T>
void exp_across(const T* in, int64_t width, const T* shifts, T* out, T* sums) {
  using V = Vector<T>;
  constexpr int64_t kLanes = sizeof(V) / sizeof(T);
  int64_t i = 0;
  for (; i + kLanes <= width; i += kLanes) {
    const V powers = exp_of_negative<T>(load<V>(in + i) - load<V>(shifts + i));
    store(out + i, powers);
    store(sums + i, load<V>(sums + i) + powers);
  }
  if (i == width) return;
  V last{};
  for (int64_t lane = 0; lane < kLanes && i + lane < width; ++lane) last[lane] = in[i + lane] - shifts[i + lane];
  const V powers = exp_of_negative<T>(last);
  for (int64_t lane = 0; lane < kLanes && i + lane < width; ++lane) {
    out[i + lane] = powers[lane];
    sums[i + lane] += powers[lane];
  }
}

template <typename T>
void scale_along(T* values, int64_t count, T factor) {
  for (int64_t i = 0; i < count; ++i) values[i] *= factor;
}

template <typename T>
void scale_across(T* __restrict values, int64_t width, const T* __restrict factors) {
  for (int64_t i = 0; i < width; ++i) values[i] *= factors[i];
}

template <typename T>
SoftmaxKernels<T> softmax_set() {
  return {exp_along<T>, exp_across<T>, scale_along<T>, scale_across<T>};
}
