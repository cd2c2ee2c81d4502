#pragma once

#include "core/base/task.h"
#include "core/cuda/driver.h"
#include "core/tensor/tensor.h"

/// Copies of views that have elements. We run no kernel on a GPU, so the host does the packing. Each blocks until it
/// has completed, also when it throws, and advances `task` by the view's bytes.
namespace tensorspan::cuda {

void upload_view(const Tensor& source, int device, Pointer target, Task& task);

/// A contiguous copy in shared memory.
Tensor download_view(const Tensor& source, Task& task);

}  // namespace tensorspan::cuda
