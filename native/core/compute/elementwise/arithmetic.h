#pragma once

#include <cmath>

#include "core/base/error.h"
#include "core/compute/elementwise/forms.h"
#include "core/cpu/kernel_target.h"

// These are the kernels of arithmetic and of comparisons, in the form that forms.h describes.
TENSORSPAN_BEGIN_KERNELS
namespace tensorspan::elementwise {
namespace {

struct Add : SignBlind {
  template <typename T>
  static T element(T a, T b) {
    return static_cast<T>(a + b);
  }
};

struct Sub : SignBlind {
  template <typename T>
  static T element(T a, T b) {
    return static_cast<T>(a - b);
  }
};

struct Mul : SignBlind {
  template <typename T>
  static T element(T a, T b) {
    // C++ would multiply these as signed integers, which may not overflow.
    if constexpr (sizeof(T) < sizeof(unsigned)) return static_cast<T>(unsigned{a} * b);
    return static_cast<T>(a * b);
  }
};

struct Div : CompilerVectorized {
  template <IsInexact T>
  static T element(T a, T b) {
    return a / b;
  }
};

struct Neg : SignBlind {
  template <typename T>
  static T element(T x) {
    return static_cast<T>(-x);
  }
};

struct Sqr : SignBlind {
  template <typename T>
  static T element(T x) {
    return Mul::element(x, x);
  }
};

struct Abs : CompilerVectorized {
  template <typename T>
  static auto element(T x) {
    if constexpr (std::is_unsigned_v<T>) {
      return x;
    } else if constexpr (std::is_integral_v<T>) {
      return x < 0 ? static_cast<T>(Neg::element<Wrapping<T>>(x)) : x;
    } else {
      return std::abs(x);
    }
  }
};

struct Relu : CompilerVectorized {
  template <IsOrdered T>
  static T element(T x) {
    if constexpr (std::is_unsigned_v<T>) {
      return x;
    } else {
      return x < 0 ? 0 : x;
    }
  }
};

struct Cube : CompilerVectorized {
  template <std::floating_point T>
  static T element(T x) {
    return x * x * x;
  }
};

struct FloorDiv {
  template <IsOrdered T>
  static T element(T a, T b) {
    if constexpr (std::is_integral_v<T>) {
      return of_integers(a, b);
    } else {
      return of_floats(a, b);
    }
  }

  template <typename T>
  static T of_integers(T a, T b) {
    if (b == 0) fail(Code::InvalidArgument, "floorDiv: integer division of ", std::to_string(a), " by zero.");
    if constexpr (std::is_signed_v<T>) {
      // The processor traps on the lowest value divided by -1.
      if (b == -1) return static_cast<T>(Neg::element<Wrapping<T>>(a));
      if ((a < 0) != (b < 0) && a % b != 0) return static_cast<T>(a / b - 1);
    }
    return static_cast<T>(a / b);
  }

  /// This is Python's `//`. The floor of the rounded quotient would not do: 1 / 0.1 rounds up to 10, and the answer
  /// is 9.
  template <typename T>
  static T of_floats(T a, T b) {
    if (b == 0) return a / b;
    const T remainder = std::fmod(a, b);
    const bool is_below = remainder != 0 && (remainder < 0) != (b < 0);
    // This is a whole number but for rounding, and a tie goes down.
    const T quotient = (a - remainder) / b - (is_below ? 1 : 0);
    if (quotient == 0) return std::copysign(T{0}, a / b);
    const T below = std::floor(quotient);
    return quotient - below > T{0.5} ? below + 1 : below;
  }
};

struct Eq : SignBlind {
  template <typename T>
  static bool element(T a, T b) {
    return a == b;
  }
};

struct Ne : SignBlind {
  template <typename T>
  static bool element(T a, T b) {
    return a != b;
  }
};

struct Lt : CompilerVectorized {
  template <IsOrdered T>
  static bool element(T a, T b) {
    return a < b;
  }
};

struct Le : CompilerVectorized {
  template <IsOrdered T>
  static bool element(T a, T b) {
    return a <= b;
  }
};

}  // namespace
}  // namespace tensorspan::elementwise
TENSORSPAN_END_KERNELS
