#pragma once

#include "core/tensor/converter.h"
#include "core/tensor/walk.h"

namespace tensorspan {

/// Reads any range of a non-empty view's row-major positions, as any dtype. Threads may share one. It holds no
/// reference to the memory.
class ElementReader {
 public:
  ElementReader(const Tensor& source, DType dtype)
      : ElementReader(source.data(), source.dtype(), source.shape(), source.strides(), dtype) {}
  ElementReader(const std::byte* first, DType from, std::span<const int64_t> shape, std::span<const int64_t> strides,
                DType to);

  void read(int64_t position, int64_t count, std::byte* out) const;

  /// Gives the elements where they lie, if they are neighbours and need no converting. Otherwise null.
  const std::byte* in_place(int64_t position, int64_t count) const {
    return converts_ ? nullptr : find(position, count);
  }

  const Walk<1>& walk() const { return walk_; }

 private:
  const std::byte* find(int64_t position, int64_t count) const;
  void pack(int64_t position, int64_t count, std::byte* out) const;

  const std::byte* first_;
  Walk<1> walk_;
  Converter convert_;
  int64_t in_item_;
  int64_t out_item_;
  bool converts_;
  bool is_contiguous_;
};

}  // namespace tensorspan
