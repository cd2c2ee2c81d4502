#pragma once

#include <span>

#include "core/tensor/tensor.h"

// These functions make new tensors from pieces of others, bit for bit and of any dtype. They are contiguous, in shared
// memory, and not counted as copies. Dims and indices may count from the end.
namespace tensorspan {

/// Gives the positions of `dim` that the integer tensor `indices` lists. Its shape takes the place of that dim.
Tensor index_select(const Tensor& source, int64_t dim, const Tensor& indices);

/// Joins tensors of one dtype along `dim`. Their other dims must be equal.
Tensor cat(std::span<const Tensor> parts, int64_t dim);

/// Joins tensors of one dtype and shape along a new dim.
Tensor stack(std::span<const Tensor> parts, int64_t dim);

}  // namespace tensorspan
