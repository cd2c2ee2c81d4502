#pragma once

#include <span>

#include "core/base/task.h"
#include "core/cuda/driver.h"
#include "core/tensor/tensor.h"

/// Copies of contiguous bytes. Each blocks until it has completed, also when it throws, and advances `task`.
namespace tensorspan::cuda {

/// The tensor is contiguous and on the host.
void upload_run(const Tensor& source, int device, Pointer target, Task& task);
void download_run(int device, Pointer source, const Tensor& target, Task& task);

/// From any GPU to any, a copy for each run of the source's innermost dim, which must have no gaps.
void copy_runs_between(const Tensor& source, const Tensor& target, Task& task);

}  // namespace tensorspan::cuda
