#include "core/item/download.h"

#include <algorithm>

#include "core/cuda/foreign.h"
#include "core/cuda/memory.h"
#include "core/cuda/staging.h"
#include "core/cuda/strided.h"
#include "core/cuda/transfer.h"
#include "core/memory/stats.h"

namespace tensorspan {
namespace {

using Sink = std::function<void(std::span<const std::byte>)>;

/// How much of a strided tensor is on the host at once. Each slab of a transposed tensor reaches over all of its
/// memory, so few and large slabs cost least.
constexpr size_t kSlab = size_t{32} << 20;

/// Turns runs of any length into runs of one length.
class Recutter {
 public:
  Recutter(size_t run, size_t total, const Sink& sink) : run_(run), left_(total), sink_(sink) {}

  void feed(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const size_t wanted = std::min(run_, left_);
      std::span<const std::byte> run = bytes.first(std::min(bytes.size(), wanted - held_.size()));
      bytes = bytes.subspan(run.size());
      if (run.size() < wanted) {
        held_.reserve(wanted);
        held_.insert(held_.end(), run.begin(), run.end());
        if (held_.size() < wanted) return;
        run = held_;
      }
      sink_(run);
      left_ -= wanted;
      held_.clear();
    }
  }

 private:
  size_t run_;
  size_t left_;
  const Sink& sink_;
  std::vector<std::byte> held_;
};

/// The dims before `dim` have length 1.
void download_slabs(const Tensor& view, size_t dim, const Sink& sink) {
  if (view.byte_length() <= kSlab) {
    Task uncounted;
    const Tensor slab = cuda::download_view(view, uncounted);
    return sink({slab.data(), slab.byte_length()});
  }
  const auto element_size = static_cast<int64_t>(info(view.dtype()).item_size);
  Dims shape = view.shape();
  const int64_t length = shape[dim];
  const int64_t step = std::max<int64_t>(1, static_cast<int64_t>(kSlab) / (view.size() / length * element_size));
  for (int64_t at = 0; at < length; at += step) {
    shape[dim] = std::min(step, length - at);
    const int64_t offset = view.offset() + at * view.strides()[dim] * element_size;
    download_slabs({view.storage(), view.dtype(), shape, view.strides(), offset}, dim + 1, sink);
  }
}

/// Another library may have queued writes to memory that it was lent, and our streams are ordered with none of its own.
void wait_for_libraries(const Tensor& tensor) {
  if (cuda::may_have_library_work()) cuda::synchronize(tensor.device());
}

}  // namespace

void download_runs(const Tensor& tensor, size_t run, const Sink& sink) {
  if (tensor.size() == 0) return;
  Recutter recutter(run, tensor.byte_length(), sink);
  const auto feed = [&](std::span<const std::byte> bytes) { recutter.feed(bytes); };
  const cuda::DeviceStorage& storage = *cuda::as_device_storage(*tensor.storage());
  storage.check_not_lost();
  wait_for_libraries(tensor);
  if (tensor.is_contiguous()) {
    cuda::Downloader downloader(tensor.device());
    downloader.read(tensor.address(), tensor.byte_length(), feed);
    downloader.finish();
  } else {
    download_slabs(tensor, 0, feed);
  }
  storage.check_not_lost();
  count_copy(tensor.byte_length());
}

Item fit_for_writing(Item item, Task& task) {
  Task uncounted;
  uncounted.parent = &task;
  for (Item::Part& part : item.parts) {
    if (part.tensor.device() == kHost) continue;
    wait_for_libraries(part.tensor);
    if (!item.is_plain()) part.tensor = cuda::copy_to(part.tensor, kHost, uncounted);
  }
  return item;
}

}  // namespace tensorspan
