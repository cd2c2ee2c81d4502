#include "core/file/unread.h"

#include <algorithm>
#include <numeric>

#include "core/file/window.h"
#include "core/memory/recycled.h"

namespace tensorspan {
namespace {

/// Below this, copying from a window is cheaper than a system call.
constexpr size_t kSmallestReadAlone = size_t{4} << 10;

}  // namespace

bool is_unread(const Tensor& tensor) { return dynamic_cast<const UnreadRange*>(tensor.storage().get()) != nullptr; }

Tensor fetch(const Tensor& view) {
  if (!is_unread(view)) return view;
  if (view.size() == 0) return Tensor::empty(view.dtype(), view.shape());
  const auto& range = static_cast<const UnreadRange&>(*view.storage());
  const Dims& shape = view.shape();
  std::vector<size_t> dims(view.rank());
  std::iota(dims.begin(), dims.end(), 0);
  std::ranges::sort(dims, {}, [&](size_t dim) { return view.strides()[dim]; });

  // The inner dims make a run, which is read with its gaps while those are no more than half of it.
  int64_t run = 1;
  auto outer = dims.begin();
  for (int64_t count = 1; outer != dims.end(); ++outer) {
    const int64_t longer = run + (shape[*outer] - 1) * view.strides()[*outer];
    if (longer > 2 * (count *= shape[*outer])) break;
    run = longer;
  }
  dims.erase(dims.begin(), outer);
  Dims strides = view.strides();
  int64_t total = run;
  for (const size_t dim : dims) strides[dim] = std::exchange(total, total * shape[dim]);

  const size_t item_size = info(view.dtype()).item_size;
  const size_t run_size = static_cast<size_t>(run) * item_size;
  const StoragePtr storage = allocate_recycled(static_cast<size_t>(total) * item_size);
  Window window;
  for (int64_t number = 0; number < total / run; ++number) {
    uint64_t offset = range.offset() + static_cast<uint64_t>(view.offset());
    for (int64_t rest = number; const size_t dim : dims) {
      offset += static_cast<uint64_t>(rest % shape[dim] * view.strides()[dim]) * item_size;
      rest /= shape[dim];
    }
    const std::span out(storage->data() + static_cast<size_t>(number) * run_size, run_size);
    if (run_size < kSmallestReadAlone) {
      std::ranges::copy(window.view(range.file(), offset, run_size), out.begin());
    } else {
      range.file().read(offset, out, "its data");
    }
  }
  return {storage, view.dtype(), shape, std::move(strides), 0};
}

Tensor fetch_run(const Tensor& tensor, int64_t first, int64_t count) {
  const int64_t skipped = first * static_cast<int64_t>(info(tensor.dtype()).item_size);
  return fetch({tensor.storage(), tensor.dtype(), {count}, {1}, tensor.offset() + skipped});
}

}  // namespace tensorspan
