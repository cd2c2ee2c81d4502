#pragma once

#include <cstring>

#include "core/compute/elementwise/kernels.h"
#include "core/compute/elementwise/vector_math.h"

// These loops make kernels of an operation's `vector`.
TENSORSPAN_BEGIN_KERNELS
namespace tensorspan::elementwise {
namespace {

template <typename Operation, typename M>
concept HasUnaryVector = requires(typename M::V x) { Operation::template vector<M>(x); };
template <typename Operation, typename M>
concept HasBinaryVector = requires(typename M::V x) { Operation::template vector<M>(x, x); };

template <typename Operation, typename M>
void vector_loop(const std::byte* a, const std::byte* b, const std::byte*, std::byte* out, int64_t count) {
  using V = typename M::V;
  for (int64_t i = 0; i < count; i += M::kLanes, a += sizeof(V), out += sizeof(V)) {
    V x;
    std::memcpy(&x, a, sizeof(V));
    if constexpr (HasUnaryVector<Operation, M>) {
      x = Operation::template vector<M>(x);
    } else {
      V y;
      std::memcpy(&y, b, sizeof(V));
      b += sizeof(V);
      x = Operation::template vector<M>(x, y);
    }
    std::memcpy(out, &x, sizeof(V));
  }
}

template <typename Operation, typename T>
Kernel vector_kernel() {
  if constexpr (std::is_same_v<T, float> && requires { Operation::float_loop; }) {
    return Operation::float_loop;
  } else if constexpr (HasUnaryVector<Operation, Math<T>> || HasBinaryVector<Operation, Math<T>>) {
    return vector_loop<Operation, Math<T>>;
  } else {
    return nullptr;
  }
}

template <typename Operation>
Kernel kernel_of(DType dtype) {
  if (dtype == DType::Float32) return vector_kernel<Operation, float>();
  return dtype == DType::Float64 ? vector_kernel<Operation, double>() : nullptr;
}

}  // namespace
}  // namespace tensorspan::elementwise
TENSORSPAN_END_KERNELS
