#include "core/checkpoint/convert/sort_columns.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/tensor/cast.h"
#include "core/tensor/private.h"

namespace tensorspan {

void sort_columns(Item& item) {
  const auto part = [&](std::string_view role) -> Tensor& {
    Tensor& tensor = std::ranges::find(item.parts, role, &Item::Part::role)->tensor;
    if (tensor.is_contiguous()) return tensor;
    const Tensor copy = private_tensor(tensor.dtype(), tensor.shape());
    cast_into(tensor, tensor.dtype(), copy.data());
    return tensor = copy;
  };
  const auto* starts = reinterpret_cast<const int64_t*>(part("indptr").data());
  const auto* columns = reinterpret_cast<const int64_t*>(part("indices").data());
  std::vector<int64_t> order;
  for (int64_t row = 0; row < item.shape[0]; ++row) {
    if (std::is_sorted(columns + starts[row], columns + starts[row + 1])) continue;
    if (order.empty()) {
      order.resize(static_cast<size_t>(starts[item.shape[0]]));
      std::iota(order.begin(), order.end(), 0);
    }
    std::sort(order.begin() + starts[row], order.begin() + starts[row + 1],
              [&](int64_t first, int64_t second) { return columns[first] < columns[second]; });
  }
  if (order.empty()) return;
  for (Tensor* tensor : {&part("indices"), &part("values")}) {
    const Tensor sorted = private_tensor(tensor->dtype(), tensor->shape());
    const size_t size = info(tensor->dtype()).item_size;
    for (size_t at = 0; at < order.size(); ++at)
      std::memcpy(sorted.data() + at * size, tensor->data() + static_cast<size_t>(order[at]) * size, size);
    *tensor = sorted;
  }
}

}  // namespace tensorspan
