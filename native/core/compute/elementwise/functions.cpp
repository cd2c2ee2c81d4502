#include <cmath>
#include <numbers>

#include "core/base/error.h"
#include "core/compute/elementwise/loops.h"

// The system's own functions: the reference for vector_math.h, and all that other processors use.
namespace tensorspan::elementwise {
namespace {

/// x / (1 + e^-z), in a form that does not overflow before the result underflows.
double times_sigmoid(double x, double z) {
  if (z >= 0) return x / (1 + std::exp(-z));
  const double root = std::exp(z / 2);
  return x * root * root / (1 + root * root);
}

template <Unary Op, typename T>
T evaluate(T x) {
  using enum Unary;
  if constexpr (Op == Sqrt) return std::sqrt(x);
  if constexpr (Op == Recip) return T{1} / x;
  if constexpr (Op == Exp) return std::exp(x);
  if constexpr (Op == Log) return std::log(x);
  if constexpr (Op == Sin) return std::sin(x);
  if constexpr (Op == Cos) return std::cos(x);
  if constexpr (Op == Tanh) return std::tanh(x);
  if constexpr (Op == Silu) return static_cast<T>(times_sigmoid(x, x));
  if constexpr (Op == Gelu) return static_cast<T>(0.5 * x * std::erfc(-x / std::numbers::sqrt2));
  if constexpr (Op == GeluTanh) {
    constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return static_cast<T>(times_sigmoid(x, kScale * x * (1 + 0.044715 * x * x)));
  }
}

template <typename T>
T power(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    if constexpr (std::is_signed_v<T>) {
      if (exponent < 0) {
        fail(Code::InvalidArgument, "pow: cannot raise the integer ", std::to_string(base), " to the negative power ",
             std::to_string(exponent), ". Convert it to a float first, with astype().");
      }
    }
    uint64_t result = 1;
    for (auto factor = static_cast<uint64_t>(base); exponent != 0; exponent /= 2, factor *= factor) {
      if (exponent % 2 != 0) result *= factor;
    }
    return static_cast<T>(result);
  } else {
    // The complex function gives NaN for 0 to the power of 0.
    return exponent == T{} ? T{1} : std::pow(base, exponent);
  }
}

}  // namespace

Kernel function_kernel(Unary op, DType dtype) {
#ifdef TENSORSPAN_X86
  if (dtype == DType::Float32 || dtype == DType::Float64) {
    if (active_isa() == Isa::Avx512) return avx512::function_kernel(op, dtype);
    if (active_isa() == Isa::Avx2) return avx2::function_kernel(op, dtype);
  }
#endif
  return for_dtype(dtype, [&]<typename T>(T) -> Kernel {
    using enum Unary;
    if constexpr (!std::is_integral_v<T>) {
      if (op == Sqrt) return one_by_one<evaluate<Sqrt, T>>();
      if (op == Recip) return one_by_one<evaluate<Recip, T>>();
      if (op == Exp) return one_by_one<evaluate<Exp, T>>();
      if (op == Log) return one_by_one<evaluate<Log, T>>();
      if (op == Sin) return one_by_one<evaluate<Sin, T>>();
      if (op == Cos) return one_by_one<evaluate<Cos, T>>();
      if (op == Tanh) return one_by_one<evaluate<Tanh, T>>();
    }
    if constexpr (std::is_floating_point_v<T>) {
      if (op == Silu) return one_by_one<evaluate<Silu, T>>();
      if (op == Gelu) return one_by_one<evaluate<Gelu, T>>();
      if (op == GeluTanh) return one_by_one<evaluate<GeluTanh, T>>();
    }
    return nullptr;
  });
}

Kernel power_kernel(DType dtype) {
#ifdef TENSORSPAN_X86
  if (dtype == DType::Float32 && active_isa() == Isa::Avx512) return avx512::float_power_kernel();
  if (dtype == DType::Float32 && active_isa() == Isa::Avx2) return avx2::float_power_kernel();
#endif
  return for_dtype(dtype, []<typename T>(T) { return one_by_one<power<T>>(); });
}

}  // namespace tensorspan::elementwise
