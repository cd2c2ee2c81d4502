#pragma once

#include "core/base/task.h"
#include "core/tensor/tensor.h"

namespace tensorspan {

/// Gives the matrix product by NumPy's rules, contiguous and in shared memory. The operands have one dtype and any
/// strides. Narrow floats are summed as float32 and rounded once; integers wrap. Threaded and thread-safe. Throws
/// `Code::Aborted` soon after `task` is cancelled.
Tensor matmul(const Tensor& a, const Tensor& b, Task& task);

}  // namespace tensorspan
