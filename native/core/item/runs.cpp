#include <algorithm>
#include <utility>

#include "core/file/unread.h"
#include "core/item/download.h"
#include "core/item/item.h"
#include "core/tensor/copy.h"

namespace tensorspan {
namespace {

/// Gathers a strided view into runs of one length, a slab at a time.
class Gatherer {
 public:
  Gatherer(const Tensor& tensor, size_t run, const std::function<void(std::span<const std::byte>)>& sink)
      : tensor_(tensor),
        element_size_(info(tensor.dtype()).item_size),
        buffer_(std::min(run, tensor.byte_length())),
        sink_(sink) {}

  /// Gathers the dims from `dim` on, which start at `first` and have `size` bytes of elements.
  void gather(const std::byte* first, size_t dim, size_t size) {
    Dims shape(tensor_.shape().begin() + static_cast<ptrdiff_t>(dim), tensor_.shape().end());
    const auto strides = std::span(tensor_.strides()).subspan(dim);
    const int64_t length = shape[0];
    const size_t slab = size / static_cast<size_t>(length);
    for (int64_t at = 0; at < length;) {
      const std::byte* start = first + at * strides[0] * static_cast<int64_t>(element_size_);
      shape[0] = std::min(length - at, static_cast<int64_t>((buffer_.size() - used_) / slab));
      if (shape[0] == 0) {
        gather(start, dim + 1, slab);
        ++at;
        continue;
      }
      copy_strided(start, tensor_.dtype(), shape, strides, buffer_.data() + used_);
      used_ += static_cast<size_t>(shape[0]) * slab;
      at += shape[0];
      if (used_ == buffer_.size()) flush();
    }
  }

  void flush() {
    if (used_ > 0) sink_(std::span(buffer_).first(std::exchange(used_, 0)));
  }

 private:
  const Tensor& tensor_;
  size_t element_size_;
  std::vector<std::byte> buffer_;
  size_t used_ = 0;
  const std::function<void(std::span<const std::byte>)>& sink_;
};

}  // namespace

void for_each_run(const Tensor& tensor, size_t most, const std::function<void(std::span<const std::byte>)>& sink) {
  const size_t element_size = info(tensor.dtype()).item_size;
  const size_t run = std::max(most / element_size, size_t{1}) * element_size;
  if (tensor.device() != kHost) return download_runs(tensor, run, sink);
  if (is_unread(tensor)) {
    if (!tensor.is_contiguous()) return for_each_run(fetch(tensor), most, sink);
    const auto step = static_cast<int64_t>(run / element_size);
    for (int64_t first = 0; first < tensor.size(); first += step) {
      for_each_run(fetch_run(tensor, first, std::min(step, tensor.size() - first)), most, sink);
    }
    return;
  }
  if (tensor.is_contiguous()) {
    for (size_t at = 0; at < tensor.byte_length(); at += run) {
      sink({tensor.data() + at, std::min(run, tensor.byte_length() - at)});
    }
    return;
  }
  Gatherer gatherer(tensor, run, sink);
  gatherer.gather(tensor.data(), 0, tensor.byte_length());
  gatherer.flush();
}

}  // namespace tensorspan
