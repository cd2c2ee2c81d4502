#pragma once

#include "core/memory/private.h"
#include "core/memory/snapshot.h"
#include "core/tensor/tensor.h"

namespace tensorspan {

/// Gives `Tensor::empty` in the storage that `allocator(size)` gives.
template <typename Allocator>
Tensor allocate_tensor(DType dtype, const Dims& shape, Allocator&& allocator) {
  const size_t size = static_cast<size_t>(element_count(shape, dtype)) * info(dtype).item_size;
  return {allocator(size), dtype, shape, contiguous_strides(shape), 0};
}

inline Tensor private_tensor(DType dtype, const Dims& shape) { return allocate_tensor(dtype, shape, allocate_private); }

inline Tensor empty_tensor(DType dtype, const Dims& shape, bool is_shared) {
  return is_shared ? Tensor::empty(dtype, shape) : private_tensor(dtype, shape);
}

/// Gives `Tensor::empty` in memory from `allocate_like`.
inline Tensor tensor_like(const Tensor& model, DType dtype, const Dims& shape) {
  return allocate_tensor(dtype, shape, [&](size_t size) { return allocate_like(*model.storage(), size); });
}

}  // namespace tensorspan
