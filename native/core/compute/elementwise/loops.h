#pragma once

#include "core/compute/elementwise/forms.h"
#include "core/compute/elementwise/kernels.h"
#include "core/cpu/vectorized.h"

// These loops make kernels of an operation's `element`.
namespace tensorspan::elementwise {

template <auto Function, bool IsPadded, typename Out, typename A, typename... Rest>
void loop(const std::byte* __restrict a, const std::byte* __restrict b, const std::byte* __restrict c,
          std::byte* __restrict out, int64_t count) {
  if constexpr (IsPadded) count = (count + kPadding - 1) & -kPadding;
  auto* to = reinterpret_cast<std::conditional_t<std::is_same_v<Out, bool>, uint8_t, Out>*>(out);
  const auto* first = reinterpret_cast<const A*>(a);
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (sizeof...(Rest) == 2) {
      to[i] = Function(first[i], reinterpret_cast<const Out*>(b)[i], reinterpret_cast<const Out*>(c)[i]);
    } else {
      to[i] = Function(first[i], reinterpret_cast<const Rest*>(b)[i]...);
    }
  }
}

template <auto Function, bool IsPadded, typename Out, typename... In>
constexpr Kernel loop_over(Out (*)(In...)) {
  return loop<Function, IsPadded, Out, In...>;
}

/// Calls `Function` for the real elements alone, so it may throw.
template <auto Function>
Kernel one_by_one() {
  return loop_over<Function, false>(Function);
}

/// Has the compiler vectorize `Function`, unless `T` is complex.
template <typename T, auto Function>
Kernel in_vectors() {
  if constexpr (IsComplex<T>) {
    return one_by_one<Function>();
  } else {
    return vectorized<loop_over<Function, true>(Function)>();
  }
}

/// Calls `choose` with a value of the C++ type of `dtype`. Gives null if there is no such type.
template <typename Choose>
Kernel for_dtype(DType dtype, Choose choose) {
  // clang-format off
  switch (dtype) {
    case DType::Int8: return choose(int8_t{});
    case DType::Int16: return choose(int16_t{});
    case DType::Int32: return choose(int32_t{});
    case DType::Int64: return choose(int64_t{});
    case DType::UInt8: return choose(uint8_t{});
    case DType::UInt16: return choose(uint16_t{});
    case DType::UInt32: return choose(uint32_t{});
    case DType::UInt64: return choose(uint64_t{});
    case DType::Float32: return choose(float{});
    case DType::Float64: return choose(double{});
    case DType::Complex64: return choose(std::complex<float>{});
    case DType::Complex128: return choose(std::complex<double>{});
    default: return nullptr;
  }
  // clang-format on
}

template <typename Operation, typename T>
concept Takes = requires(T x) { Operation::element(x); } || requires(T x) { Operation::element(x, x); };

template <typename Operation>
Kernel kernel_of(DType dtype) {
  return for_dtype(dtype, []<typename T>(T) -> Kernel {
    if constexpr (!Takes<Operation, T>) {
      return nullptr;
    } else if constexpr (std::derived_from<Operation, SignBlind>) {
      return in_vectors<T, Operation::template element<Wrapping<T>>>();
    } else if constexpr (std::derived_from<Operation, CompilerVectorized>) {
      return in_vectors<T, Operation::template element<T>>();
    } else {
      return one_by_one<Operation::template element<T>>();
    }
  });
}

}  // namespace tensorspan::elementwise
