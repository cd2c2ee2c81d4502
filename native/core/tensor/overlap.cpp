#include "core/tensor/overlap.h"

#include <numeric>
#include <vector>

namespace tensorspan {
namespace {

/// Marks the units that `tensor` reaches from `dim` inwards, starting at unit `at`. False on meeting a marked one.
bool mark_elements(const Tensor& tensor, size_t dim, int64_t at, int64_t units_per_item, std::vector<bool>& marks) {
  if (dim == tensor.rank()) {
    for (auto unit = static_cast<size_t>(at); unit < static_cast<size_t>(at + units_per_item); ++unit) {
      if (marks[unit]) return false;
      marks[unit] = true;
    }
    return true;
  }
  const int64_t step = tensor.strides()[dim] * units_per_item;
  for (int64_t i = 0; i < tensor.shape()[dim]; ++i) {
    if (!mark_elements(tensor, dim + 1, at + i * step, units_per_item, marks)) return false;
  }
  return true;
}

}  // namespace

bool elements_overlap(std::span<const Tensor* const> tensors, std::span<const std::byte> range) {
  const auto item_size = [](const Tensor* tensor) { return static_cast<int64_t>(info(tensor->dtype()).item_size); };
  auto unit = static_cast<int64_t>(range.size());
  for (const Tensor* tensor : tensors)
    unit = std::gcd(std::gcd(unit, item_size(tensor)), tensor->data() - range.data());
  std::vector<bool> marks(range.size() / static_cast<size_t>(unit));
  for (const Tensor* tensor : tensors) {
    if (!mark_elements(*tensor, 0, (tensor->data() - range.data()) / unit, item_size(tensor) / unit, marks))
      return true;
  }
  return false;
}

}  // namespace tensorspan
