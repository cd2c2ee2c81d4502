#include "core/cuda/strided.h"

#include <algorithm>
#include <cstdlib>

#include "core/cuda/runs.h"
#include "core/cuda/staging.h"
#include "core/tensor/copy.h"
#include "core/tensor/loops.h"

namespace tensorspan::cuda {
namespace {

/// The bus moves about this much in the time that starting another copy takes, so a smaller gap is copied too.
constexpr int64_t kWidestGapBytes = 64 << 10;

/// A part of a view whose elements are consecutive in the result. Offsets and strides count elements.
struct Part {
  int64_t in;
  int64_t out;
  Dims shape;
  Dims strides;
};

/// Cuts a view into parts, in row-major order. `rows_that_fit(loop)` is asked about each loop from the innermost out,
/// until one does not fit whole.
template <typename RowsThatFit, typename Visit>
void for_each_part(std::vector<Loop> loops, RowsThatFit rows_that_fit, Visit visit) {
  Part part{};
  Loop cut{};
  int64_t rows = 0;
  do {
    cut = take_last(loops);
    rows = std::clamp<int64_t>(rows_that_fit(cut), 1, cut.count);
    part.shape.insert(part.shape.begin(), rows);
    part.strides.insert(part.strides.begin(), cut.in_step);
  } while (rows == cut.count && !loops.empty());

  run_loops(loops, [&](int64_t in, int64_t out) {
    for (int64_t row = 0; row < cut.count; row += rows) {
      part.in = in + row * cut.in_step;
      part.out = out + row * cut.out_step;
      part.shape[0] = std::min(rows, cut.count - row);
      visit(part);
    }
  });
}

/// Packs a view on a GPU whose strides are positive and descend.
void gather(const Tensor& source, const Tensor& target, Task& task) {
  const DType dtype = source.dtype();
  const auto item = static_cast<int64_t>(info(dtype).item_size);
  // The bytes that the loops inside the current one span.
  int64_t inner = item;
  const auto rows_that_fit = [&](const Loop& loop) {
    const int64_t step = loop.in_step * item;
    const int64_t rows = step - inner > kWidestGapBytes ? 1 : (int64_t{kStagingBytes} - inner) / step + 1;
    inner += (loop.count - 1) * step;
    return rows;
  };
  Downloader downloader(source.device());
  for_each_part(plan_loops(source.shape(), source.strides()), rows_that_fit, [&](const Part& part) {
    task.advance(static_cast<uint64_t>(element_count(part.shape, dtype) * item));
    downloader.read(source.address() + static_cast<Pointer>(part.in * item),
                    extent_of(part.shape, part.strides, dtype).size(),
                    [part, dtype, out = target.data() + part.out * item](std::span<std::byte> bytes) {
                      copy_strided(bytes.data(), dtype, part.shape, part.strides, out);
                    });
  });
  downloader.finish();
}

}  // namespace

void upload_view(const Tensor& source, int device, Pointer target, Task& task) {
  if (source.is_contiguous()) return upload_run(source, device, target, task);
  const DType dtype = source.dtype();
  const auto item = static_cast<int64_t>(info(dtype).item_size);
  const auto rows_that_fit = [&](const Loop& loop) { return int64_t{kStagingBytes} / (loop.out_step * item); };
  Uploader uploader(device);
  for_each_part(plan_loops(source.shape(), source.strides()), rows_that_fit, [&](const Part& part) {
    const auto size = static_cast<size_t>(element_count(part.shape, dtype) * item);
    task.advance(size);
    const std::span<std::byte> buffer = uploader.next().first(size);
    copy_strided(source.data() + part.in * item, dtype, part.shape, part.strides, buffer.data());
    uploader.send(target + static_cast<Pointer>(part.out * item), buffer);
  });
  uploader.finish();
}

// The elements are fetched in the order that they lie in, each once. The host then transposes, reverses and repeats.
Tensor download_view(const Tensor& source, Task& task) {
  const DType dtype = source.dtype();
  std::vector<size_t> order;
  for (size_t dim = 0; dim < source.rank(); ++dim) {
    if (source.shape()[dim] > 1 && source.strides()[dim] != 0) order.push_back(dim);
  }
  std::ranges::stable_sort(order, std::greater(), [&](size_t dim) { return std::abs(source.strides()[dim]); });
  Dims shape;
  Dims strides;
  for (const size_t dim : order) {
    shape.push_back(source.shape()[dim]);
    strides.push_back(std::abs(source.strides()[dim]));
  }

  const Tensor ordered(source.storage(), dtype, shape, strides, source.offset() + source.extent().low);
  const Tensor fetched = Tensor::empty(dtype, shape);
  if (ordered.is_contiguous()) {
    download_run(source.device(), ordered.address(), fetched, task);
  } else {
    gather(ordered, fetched, task);
  }
  task.advance(source.byte_length() - fetched.byte_length());

  Dims steps(source.rank(), 0);
  for (size_t i = 0; i < order.size(); ++i) {
    steps[order[i]] = source.strides()[order[i]] < 0 ? -fetched.strides()[i] : fetched.strides()[i];
  }
  const Tensor view(fetched.storage(), dtype, source.shape(), steps, -extent_of(source.shape(), steps, dtype).low);
  if (view.is_contiguous()) return {fetched.storage(), dtype, source.shape(), contiguous_strides(source.shape()), 0};
  Tensor result = Tensor::empty(dtype, source.shape());
  copy_strided(view.data(), dtype, view.shape(), view.strides(), result.data());
  return result;
}

}  // namespace tensorspan::cuda
