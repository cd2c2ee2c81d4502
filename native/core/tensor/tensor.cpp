#include "core/tensor/tensor.h"

#include <algorithm>

#include "core/base/error.h"

namespace tensorspan {
namespace {

bool multiply(int64_t a, int64_t b, int64_t& product) {
  return !__builtin_mul_overflow(a, b, &product) && product <= kMaxSize && product >= -kMaxSize;
}

/// Gives the product of `unit` and the dims. A zero counts as one, or the strides of an empty shape could overflow.
int64_t checked_product(std::span<const int64_t> shape, int64_t unit) {
  if (shape.size() > kMaxRank) fail(Code::Shape, "A tensor has at most ", kMaxRank, " dims; got ", shape.size(), ".");
  int64_t product = unit;
  for (const int64_t dim : shape) {
    if (dim < 0) fail(Code::Shape, "The shape ", to_string(shape), " has a negative dim.");
    if (!multiply(product, std::max<int64_t>(dim, 1), product)) {
      fail(Code::TooLarge, "The shape ", to_string(shape), " is too large: a tensor has under 2^53 bytes.");
    }
  }
  return product;
}

}  // namespace

int64_t element_count(std::span<const int64_t> shape, DType dtype) {
  checked_product(shape, static_cast<int64_t>(info(dtype).item_size));
  int64_t count = 1;
  for (const int64_t dim : shape) count *= dim;
  return count;
}

Dims contiguous_strides(std::span<const int64_t> shape) {
  checked_product(shape, 1);
  Dims strides(shape.size());
  int64_t step = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    strides[i] = step;
    step *= std::max<int64_t>(shape[i], 1);
  }
  return strides;
}

Extent extent_of(std::span<const int64_t> shape, std::span<const int64_t> strides, DType dtype) {
  if (shape.size() != strides.size()) {
    fail(Code::Shape, "The shape ", to_string(shape), " and the strides ", to_string(strides), " differ in length.");
  }
  const bool is_empty = element_count(shape, dtype) == 0;
  const auto item = static_cast<int64_t>(info(dtype).item_size);
  Extent extent{0, item};
  for (size_t i = 0; i < shape.size(); ++i) {
    int64_t step = 0;
    int64_t reach = 0;
    const bool fits = multiply(strides[i], item, step) && multiply(step, is_empty ? 0 : shape[i] - 1, reach);
    if (fits) (reach < 0 ? extent.low : extent.high) += reach;
    if (!fits || extent.high - extent.low > kMaxSize) {
      fail(Code::TooLarge, "The strides ", to_string(strides), " of shape ", to_string(shape),
           " span over 2^53 bytes.");
    }
  }
  return is_empty ? Extent{} : extent;
}

std::string to_string(std::span<const int64_t> dims) {
  std::string text = "[";
  for (size_t i = 0; i < dims.size(); ++i) {
    if (i > 0) text += ", ";
    text += std::to_string(dims[i]);
  }
  return text + "]";
}

Tensor::Tensor(StoragePtr storage, DType dtype, Dims shape, Dims strides, int64_t offset)
    : storage_(std::move(storage)),
      dtype_(dtype),
      shape_(std::move(shape)),
      strides_(std::move(strides)),
      offset_(offset),
      size_(element_count(shape_, dtype)) {
  const Extent reach = extent();
  if (size_ == 0) {
    offset_ = 0;
    return;
  }
  const auto available = static_cast<int64_t>(storage_->size());
  if (offset < 0 || offset > available || offset + reach.low < 0 || offset + reach.high > available) {
    fail(Code::Shape, "A ", info(dtype).name, to_string(shape_), " view with strides ", to_string(strides_),
         " at byte ", offset, " reaches outside its ", available, " bytes of memory.");
  }
  if (address() % alignment_of(dtype) != 0) {
    fail(Code::Shape, "The data of a ", info(dtype).name, " tensor must be aligned to ", alignment_of(dtype),
         " bytes.");
  }
}

Tensor Tensor::empty(DType dtype, Dims shape, Fill fill) {
  const size_t bytes = static_cast<size_t>(element_count(shape, dtype)) * info(dtype).item_size;
  Dims strides = contiguous_strides(shape);
  return {allocate(bytes, fill), dtype, std::move(shape), std::move(strides), 0};
}

bool Tensor::is_contiguous() const {
  if (size_ == 0) return true;
  int64_t step = 1;
  for (size_t i = rank(); i-- > 0;) {
    if (shape_[i] != 1 && strides_[i] != step) return false;
    step *= shape_[i];
  }
  return true;
}

}  // namespace tensorspan
