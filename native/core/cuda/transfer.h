#pragma once

#include "core/base/task.h"
#include "core/tensor/tensor.h"

/// Each of these blocks until its copy has completed, also when it throws, and is thread-safe.
namespace tensorspan::cuda {

/// A contiguous tensor in device memory that peers can map.
Tensor empty_on(int device, DType dtype, Dims shape, Fill fill = Fill::None);

/// A contiguous copy of a tensor of any strides, from any device to any. One on `kHost` is in shared memory. The copy
/// is counted in the statistics, and advances `task` by its bytes.
Tensor copy_to(const Tensor& source, int device, Task& task);

}  // namespace tensorspan::cuda
