// Elementary functions on vectors. Each instruction set's file includes this inside its own namespace and target, after
// it has defined the vector types and the few operations that need intrinsics.
//
// A lane's result never depends on its neighbours, so neither does it on strides or threads.

namespace {

template <typename T>
struct Math {
  using C = Constants<T>;
  using Limits = std::numeric_limits<T>;
  using V = std::conditional_t<sizeof(T) == 4, Floats, Doubles>;
  using Word = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  using Words = std::conditional_t<sizeof(T) == 4, FloatBits, DoubleBits>;

  static constexpr int kLanes = sizeof(V) / sizeof(T);
  static constexpr int kMantissa = Limits::digits - 1;
  static constexpr int kTopBit = sizeof(T) * 8 - 1;
  static constexpr Word kSign = Word{1} << kTopBit;
  static constexpr T kWhole = Word{1} << kMantissa;
  /// Adding this rounds to an integer, and leaves that integer in the low bits.
  static constexpr T kRounder = kWhole * T{1.5};

  static V all(T value) { return value - V{}; }
  static Words bits(V x) { return reinterpret_cast<Words>(x); }
  static V real(Words x) { return reinterpret_cast<V>(x); }
  static V abs(V x) { return real(bits(x) & ~kSign); }
  static V with_sign_of(V x, V value) { return real(bits(value) ^ (bits(x) & kSign)); }

  /// Even and odd powers are summed apart, which halves the chain of dependent steps.
  template <size_t Count>
  [[gnu::always_inline]] static V polynomial(V x, const std::array<T, Count>& terms) {
    const V square = x * x;
    V sums[2] = {all(terms[Count - 1]), all(terms[Count - 2])};
#pragma GCC unroll 32
    for (size_t i = 2; i < Count - 1; ++i) sums[i % 2] = fused(sums[i % 2], square, all(terms[Count - 1 - i]));
    // The constant comes last and alone, because it is most of the result.
    return fused(fused(sums[(Count - 1) % 2], x, sums[Count % 2]), x, all(terms[0]));
  }

  /// (1 + fraction) 2^exponent
  struct Power {
    V fraction;
    V exponent;
    V times(V factor) const { return scale(fused(factor, fraction, factor), exponent); }
  };

  /// e^(x + tail), for `x` within `kExpLimit` and a tiny `tail`.
  template <size_t Terms = C::kExpTerms, typename... Tail>
  [[gnu::always_inline]] static Power exp_parts(V x, Tail... tail) {
    static constexpr auto kSeries = factorial_series<T, Terms>(2, 1, 1);
    const V n = fused(x, all(std::numbers::log2e_v<T>), all(kRounder)) - kRounder;
    const V r = (fused(n, all(-C::kLn2[1]), fused(n, all(-C::kLn2[0]), x)) + ... + tail);
    return {fused(polynomial(r, kSeries), r * r, r), n};
  }

  template <size_t Terms = C::kExpTerms>
  [[gnu::always_inline]] static V exp(V x) {
    const Power power = exp_parts<Terms>(at_least(all(-C::kExpLimit), at_most(all(C::kExpLimit), x)));
    return scale(power.fraction + 1, power.exponent);
  }

  /// With x = (1 + f) 2^e and 1 + f within a factor of sqrt(2) of 1, log(1 + f) is 2 atanh(f / (2 + f)).
  template <size_t Terms = C::kLogTerms>
  [[gnu::always_inline]] static V log(V x) {
    static constexpr auto kSeries = atanh_series<T, Terms>();
    constexpr auto kLowest = std::bit_cast<Word>(std::numbers::sqrt2_v<T> / 2);
    constexpr T kBias = kWhole + (Limits::max_exponent - 1);
    const auto is_subnormal = x < Limits::min();
    const Words shifted = bits(is_subnormal ? x * kWhole : x) + (std::bit_cast<Word>(T{1}) - kLowest);
    const V e =
        real(shifted >> kMantissa | std::bit_cast<Word>(kWhole)) - (is_subnormal ? all(kBias + kMantissa) : all(kBias));
    const V f = real((shifted & ((Word{1} << kMantissa) - 1)) + kLowest) - 1;
    const V s = f / (f + 2);
    const V near_one = fused(s, fused(s * s, polynomial(s * s, kSeries), -f), f);
    const V result = fused(e, all(C::kLn2[0]), fused(e, all(C::kLn2[1]), near_one));
    const V otherwise = x == 0 ? all(-Limits::infinity()) : all(Limits::quiet_NaN());
    return x > 0 ? (x < Limits::infinity() ? result : x) : otherwise;
  }

  template <bool IsCos>
  [[gnu::noinline]] static V redo_large_angles(V x, V result) {
    for (int i = 0; i < kLanes; ++i) {
      const T angle = x[i];
      if (std::abs(angle) > C::kAngleLimit) result[i] = IsCos ? std::cos(angle) : std::sin(angle);
    }
    return result;
  }

  template <bool IsCos>
  [[gnu::always_inline]] static V sine(V x) {
    static constexpr auto kSin = factorial_series<T, C::kSinTerms>(3, 2, -1);
    static constexpr auto kCos = factorial_series<T, C::kCosTerms>(2, 2, -1);
    const V rounded = fused(abs(x), all(2 * std::numbers::inv_pi_v<T>), all(kRounder));
    V r = abs(x);
    for (const T part : C::kHalfPi) r = fused(rounded - kRounder, all(-part), r);
    const V square = r * r;
    const V sin = fused(-r * square, polynomial(square, kSin), r);
    const V cos = fused(-square, polynomial(square, kCos), all(1));
    const Words quadrant = bits(rounded) + Word{IsCos};
    V result = with_sign_of(real(quadrant << (kTopBit - 1)), (quadrant & 1) == 0 ? sin : cos);
    if constexpr (!IsCos) result = with_sign_of(x, result);
    if (any_above(abs(x), all(C::kAngleLimit))) [[unlikely]]
      return redo_large_angles<IsCos>(x, result);
    return result;
  }

  /// m / (m + 2), where m = e^2x - 1 is found without cancelling.
  [[gnu::always_inline]] static V tanh(V x) {
    const Power power = exp_parts(at_most(all(40), abs(x) * 2));
    const V unit = scale(all(1), power.exponent);
    const V m = fused(unit, power.fraction, unit - 1);
    return with_sign_of(x, m / (m + 2));
  }

  /// x / (1 + e^-z), given `decay` = e^-|z| for `x` held within `limit`.
  [[gnu::always_inline]] static V times_sigmoid(V x, T limit, Power decay) {
    return (x < 0 ? decay.times(bounded(x, limit)) : x) / (scale(decay.fraction + 1, decay.exponent) + 1);
  }

  /// A negative `x` held within `limit`. Minus infinity becomes NaN, which is what it gives in PyTorch.
  static V bounded(V x, T limit) { return fused(x, V{}, at_least(all(-limit), x)); }

  [[gnu::always_inline]] static V silu(V x) {
    return times_sigmoid(x, C::kExpLimit, exp_parts(-at_most(all(C::kExpLimit), abs(x))));
  }

  /// The exponential magnifies an error in its argument, so the rounding errors of the cubic are carried along.
  [[gnu::always_inline]] static V gelu_tanh(V x) {
    constexpr T kLimit = sizeof(T) == 4 ? 11 : 22;
    const V a = at_most(all(kLimit), abs(x));
    const V square = a * a;
    const V cubic = all(C::kGeluCubic[0]);
    const V linear = all(C::kGeluLinear[0]);
    const V product = square * cubic;
    const V slope = product + linear;
    V error = (at_least(linear, product) - slope) + at_most(linear, product) + fused(square, cubic, -product);
    error += fused(fused(a, a, -square), cubic, fused(square, all(C::kGeluCubic[1]), all(C::kGeluLinear[1])));
    const V z = -a * slope;
    return times_sigmoid(x, kLimit, exp_parts(z, fused(-a, error, fused(-a, slope, -z))));
  }

  /// From the tail of the distribution, because 1 + erf cancels for negative x.
  [[gnu::always_inline]] static V gelu(V x) {
    const V a = at_most(all(C::kNormalLimit), abs(x));
    const V half = a * T{-0.5};
    const V z = a * half;
    const V inverse = 1 / (a + 4);
    const V ratio = polynomial((a - 4) * inverse, C::kNormalTail) * inverse;
    const V tail = exp_parts(z, fused(a, half, -z)).times(a * ratio);
    return x < 0 ? fused(x, V{}, -tail) : x - tail;
  }

  template <Unary Op>
  static void kernel(const std::byte* in, const std::byte*, const std::byte*, std::byte* out, int64_t count) {
    using enum Unary;
    for (int64_t i = 0; i < count; i += kLanes, in += sizeof(V), out += sizeof(V)) {
      V x;
      std::memcpy(&x, in, sizeof(V));
      if constexpr (Op == Sqrt) x = root(x);
      if constexpr (Op == Recip) x = 1 / x;
      if constexpr (Op == Exp) x = exp(x);
      if constexpr (Op == Log) x = log(x);
      if constexpr (Op == Sin || Op == Cos) x = sine<Op == Cos>(x);
      if constexpr (Op == Tanh) x = tanh(x);
      if constexpr (Op == Silu) x = silu(x);
      if constexpr (Op == Gelu) x = gelu(x);
      if constexpr (Op == GeluTanh) x = gelu_tanh(x);
      std::memcpy(out, &x, sizeof(V));
    }
  }

  static Kernel find(Unary op) {
    using enum Unary;
    constexpr Kernel kKernels[] = {kernel<Sqrt>, kernel<Recip>, kernel<Exp>,  kernel<Log>,  kernel<Sin>,
                                   kernel<Cos>,  kernel<Tanh>,  kernel<Silu>, kernel<Gelu>, kernel<GeluTanh>};
    return kKernels[static_cast<size_t>(op) - static_cast<size_t>(Sqrt)];
  }
};

/// e^(y log |x|) in doubles, whose spare bits absorb what the exponential magnifies. The rest is C's special cases.
void float_power(const std::byte* bases, const std::byte* exponents, const std::byte*, std::byte* out, int64_t count) {
  using M = Math<double>;
  auto* const results = reinterpret_cast<float*>(out);
  for (int64_t i = 0; i < count; i += M::kLanes) {
    const Doubles x = load_widened(reinterpret_cast<const float*>(bases) + i);
    const Doubles y = load_widened(reinterpret_cast<const float*>(exponents) + i);
    const Doubles log = M::log<6>(M::abs(x));
    // Bounding y keeps an infinite one from making NaN of a base of -1. Any y so large is even.
    const Doubles finite = at_least(M::all(-0x1p50), at_most(M::all(0x1p50), y));
    const Doubles rounded = finite + M::kRounder;
    const Doubles size = M::exp<8>(finite * log);
    const Doubles of_whole = M::real(M::bits(size) | (M::bits(x) & M::bits(rounded) << 63));
    const Doubles of_fraction = x < 0 ? (x > -M::Limits::infinity() ? M::all(M::Limits::quiet_NaN()) : size) : size;
    const Doubles result = rounded - M::kRounder == finite ? of_whole : of_fraction;
    store_narrowed(results + i, y == 0 ? M::all(1) : x == 1 ? x : result);
  }
}

}  // namespace
