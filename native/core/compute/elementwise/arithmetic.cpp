#include <cmath>

#include "core/base/error.h"
#include "core/compute/elementwise/loops.h"

namespace tensorspan::elementwise {
namespace {

/// Unsigned arithmetic wraps, and gives a signed type's bits too.
template <typename T>
using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;

// clang-format off
template <typename T> T add(T a, T b) { return static_cast<T>(a + b); }
template <typename T> T subtract(T a, T b) { return static_cast<T>(a - b); }
template <typename T> T divide(T a, T b) { return a / b; }
template <typename T> T negate(T x) { return static_cast<T>(-x); }
template <typename T> T same(T x) { return x; }
template <typename T> T relu(T x) { return x < 0 ? 0 : x; }
template <typename T> bool equal(T a, T b) { return a == b; }
template <typename T> bool unequal(T a, T b) { return a != b; }
template <typename T> bool less(T a, T b) { return a < b; }
template <typename T> bool at_most(T a, T b) { return a <= b; }
template <typename T> T select(uint8_t condition, T a, T b) { return condition != 0 ? a : b; }
// clang-format on

template <typename T>
T multiply(T a, T b) {
  // C++ would multiply these as signed integers, which may not overflow.
  if constexpr (sizeof(T) < sizeof(unsigned)) return static_cast<T>(unsigned{a} * b);
  return static_cast<T>(a * b);
}

template <typename T>
T square(T x) {
  return multiply(x, x);
}

template <typename T>
T cube(T x) {
  return x * x * x;
}

template <typename T>
auto magnitude(T x) {
  if constexpr (std::is_integral_v<T>) {
    return x < 0 ? static_cast<T>(negate<Wrapping<T>>(x)) : x;
  } else {
    return std::abs(x);
  }
}

template <typename T>
T floor_divide_integers(T a, T b) {
  if (b == 0) fail(Code::InvalidArgument, "floorDiv: integer division of ", std::to_string(a), " by zero.");
  if constexpr (std::is_signed_v<T>) {
    // The processor traps on the lowest value divided by -1.
    if (b == -1) return static_cast<T>(negate<Wrapping<T>>(a));
    if ((a < 0) != (b < 0) && a % b != 0) return static_cast<T>(a / b - 1);
  }
  return static_cast<T>(a / b);
}

/// Python's `//`. The floor of the rounded quotient would not do: 1 / 0.1 rounds up to 10, and the answer is 9.
template <typename T>
T floor_divide_floats(T a, T b) {
  if (b == 0) return a / b;
  const T remainder = std::fmod(a, b);
  const bool is_below = remainder != 0 && (remainder < 0) != (b < 0);
  // This is a whole number but for rounding, and a tie goes down.
  const T quotient = (a - remainder) / b - (is_below ? 1 : 0);
  if (quotient == 0) return std::copysign(T{0}, a / b);
  const T below = std::floor(quotient);
  return quotient - below > T{0.5} ? below + 1 : below;
}

}  // namespace

Kernel sign_kernel(Unary op, DType dtype) {
  return for_dtype(dtype, [op]<typename T>(T) -> Kernel {
    if (op == Unary::Neg) return in_vectors<T, negate<Wrapping<T>>>();
    if (op == Unary::Sqr) return in_vectors<T, square<Wrapping<T>>>();
    if constexpr (std::is_unsigned_v<T>) {
      return in_vectors<T, same<T>>();
    } else {
      if (op == Unary::Abs) return in_vectors<T, magnitude<T>>();
      if constexpr (!IsComplex<T>) return in_vectors<T, relu<T>>();
      return nullptr;
    }
  });
}

Kernel arithmetic_kernel(Binary op, DType dtype) {
  return for_dtype(dtype, [op]<typename T>(T) -> Kernel {
    if (op == Binary::Add) return in_vectors<T, add<Wrapping<T>>>();
    if (op == Binary::Sub) return in_vectors<T, subtract<Wrapping<T>>>();
    if (op == Binary::Mul) return in_vectors<T, multiply<Wrapping<T>>>();
    if (op == Binary::Eq) return in_vectors<T, equal<Wrapping<T>>>();
    if (op == Binary::Ne) return in_vectors<T, unequal<Wrapping<T>>>();
    if constexpr (std::is_integral_v<T>) {
      if (op == Binary::FloorDiv) return one_by_one<floor_divide_integers<T>>();
    } else {
      if (op == Binary::Div) return in_vectors<T, divide<T>>();
    }
    if constexpr (std::is_floating_point_v<T>) {
      if (op == Binary::FloorDiv) return one_by_one<floor_divide_floats<T>>();
    }
    if constexpr (!IsComplex<T>) {
      if (op == Binary::Lt) return in_vectors<T, less<T>>();
      if (op == Binary::Le) return in_vectors<T, at_most<T>>();
    }
    return nullptr;
  });
}

Kernel cube_kernel(DType dtype) {
  if (dtype == DType::Float32) return in_vectors<float, cube<float>>();
  return dtype == DType::Float64 ? in_vectors<double, cube<double>>() : nullptr;
}

Kernel select_kernel(size_t item_size) {
  if (item_size == 1) return in_vectors<uint8_t, select<uint8_t>>();
  if (item_size == 2) return in_vectors<uint16_t, select<uint16_t>>();
  if (item_size == 4) return in_vectors<uint32_t, select<uint32_t>>();
  if (item_size == 8) return in_vectors<uint64_t, select<uint64_t>>();
  return one_by_one<select<std::complex<double>>>();
}

}  // namespace tensorspan::elementwise
