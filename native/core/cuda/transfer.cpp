#include "core/cuda/transfer.h"

#include "core/cuda/context.h"
#include "core/cuda/memory.h"
#include "core/cuda/runs.h"
#include "core/cuda/strided.h"
#include "core/memory/stats.h"
#include "core/tensor/copy.h"
#include "core/tensor/loops.h"

namespace tensorspan::cuda {
namespace {

/// With more runs, and shorter ones, a trip through the host takes less time than a copy for each.
constexpr int64_t kFewRuns = 16;
constexpr size_t kLongRunBytes = 16 << 10;

bool has_long_runs(const Tensor& source) {
  const Loop inner = plan_loops(source.shape(), source.strides()).back();
  const size_t run_bytes = static_cast<size_t>(inner.count) * info(source.dtype()).item_size;
  return inner.in_step == 1 && (run_bytes >= kLongRunBytes || source.size() / inner.count <= kFewRuns);
}

Tensor transfer(const Tensor& source, int device, Task& task) {
  if (device == kHost) {
    return source.size() == 0 ? Tensor::empty(source.dtype(), source.shape()) : download_view(source, task);
  }
  Tensor result = empty_on(device, source.dtype(), source.shape());
  if (source.size() == 0) return result;
  if (source.device() == kHost) {
    upload_view(source, device, result.address(), task);
  } else if (has_long_runs(source)) {
    copy_runs_between(source, result, task);
  } else {
    Task uncounted{.parent = &task};
    upload_run(download_view(source, uncounted), device, result.address(), task);
  }
  return result;
}

}  // namespace

Tensor empty_on(int device, DType dtype, Dims shape, Fill fill) {
  if (device == kHost) return Tensor::empty(dtype, std::move(shape), fill);
  const size_t size = static_cast<size_t>(element_count(shape, dtype)) * info(dtype).item_size;
  Dims strides = contiguous_strides(shape);
  Tensor result(allocate_on(device, size), dtype, std::move(shape), std::move(strides), 0);
  if (fill == Fill::Zero && size > 0) {
    const ContextGuard guard(device);
    Stream stream(device);
    check(driver().cuMemsetD8Async(result.address(), 0, size, stream.handle()), "clear memory");
    stream.wait();
  }
  return result;
}

Tensor copy_to(const Tensor& source, int device, Task& task) {
  task.advance();
  if (source.device() == kHost && device == kHost) {
    task.advance(source.byte_length());
    return clone(source);
  }
  const DeviceStorage* on_device = as_device_storage(*source.storage());
  if (on_device != nullptr) on_device->check_not_lost();
  Tensor result = transfer(source, device, task);
  if (on_device != nullptr) on_device->check_not_lost();
  count_copy(result.byte_length());
  return result;
}

}  // namespace tensorspan::cuda
