#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/memory/storage.h"
#include "core/tensor/dims.h"
#include "core/tensor/dtype.h"

namespace tensorspan {

/// This is NumPy's limit.
inline constexpr size_t kMaxRank = 64;
/// Element counts, byte sizes, dims and strides stay exact as JavaScript numbers.
inline constexpr int64_t kMaxSize = (int64_t{1} << 53) - 1;

/// An extent covers the bytes that a view can reach, relative to its first element: `[low, high)`, with `low <= 0`.
struct Extent {
  int64_t low = 0;
  int64_t high = 0;
  size_t size() const { return static_cast<size_t>(high - low); }
};

/// These three throw `Code::Shape` for a negative dim or too high a rank, and `Code::TooLarge` past `kMaxSize`.
int64_t element_count(std::span<const int64_t> shape, DType dtype);
Dims contiguous_strides(std::span<const int64_t> shape);
Extent extent_of(std::span<const int64_t> shape, std::span<const int64_t> strides, DType dtype);

/// Gives text such as "[2, 3]", for messages.
std::string to_string(std::span<const int64_t> dims);

/// A tensor is an immutable strided view that keeps its storage alive. Every element of a constructed tensor lies
/// inside the storage and is aligned for its dtype, so code that takes a `Tensor` checks neither.
class Tensor {
 public:
  /// `offset` is the first element's, in bytes from the start of the storage. Strides count elements and may be zero
  /// or negative. Throws when the view is misaligned or leaves the storage.
  Tensor(StoragePtr storage, DType dtype, Dims shape, Dims strides, int64_t offset);

  /// Gives a contiguous tensor in shared memory.
  static Tensor empty(DType dtype, Dims shape, Fill fill = Fill::None);

  const StoragePtr& storage() const { return storage_; }
  DType dtype() const { return dtype_; }
  const Dims& shape() const { return shape_; }
  const Dims& strides() const { return strides_; }
  int64_t offset() const { return offset_; }
  std::byte* data() const { return storage_->data() + offset_; }
  uintptr_t address() const { return storage_->address() + static_cast<uintptr_t>(offset_); }
  int device() const { return storage_->device(); }
  size_t rank() const { return shape_.size(); }
  int64_t size() const { return size_; }
  size_t byte_length() const { return static_cast<size_t>(size_) * info(dtype_).item_size; }
  Extent extent() const { return extent_of(shape_, strides_, dtype_); }
  bool is_contiguous() const;
  bool is_shared() const { return storage_->as_block() != nullptr; }

 private:
  StoragePtr storage_;
  DType dtype_;
  Dims shape_;
  Dims strides_;
  int64_t offset_;
  int64_t size_;
};

}  // namespace tensorspan
