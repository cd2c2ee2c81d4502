#pragma once

#include <type_traits>

#include "core/tensor/converter.h"
#include "core/tensor/copy.h"

namespace tensorspan {

/// Gives the one of int64, uint64, float32, float64 and complex128 that holds values of `dtype` exactly.
inline DType wide_dtype(DType dtype) {
  if (is_complex(dtype)) return DType::Complex128;
  if (dtype == DType::UInt64 || dtype == DType::Float64) return dtype;
  return dtype < DType::UInt64 ? DType::Int64 : DType::Float32;
}

/// Gives runs of a real tensor's values as contiguous `T`s, in place where they already are. Unlike `ElementReader`, it
/// leaves the order of the walk to its caller.
template <typename T>
class RunReader {
 public:
  static constexpr int64_t kLongestRun = 8192 / sizeof(T);

  explicit RunReader(const Tensor& source)
      : first_(source.data()),
        item_(static_cast<int64_t>(info(source.dtype()).item_size)),
        converts_(source.dtype() != dtype_for(source)),
        convert_(source.dtype(), dtype_for(source)) {}

  /// `offset` and `step` count elements. `buffer` has room for `count`.
  const T* read(int64_t offset, int64_t step, int64_t count, T* buffer) const {
    if (step == 1 && !converts_) return reinterpret_cast<const T*>(first_) + offset;
    gather(first_ + offset * item_, step, count, reinterpret_cast<std::byte*>(buffer));
    return buffer;
  }

 private:
  /// Signed integers that are read as uint64_t keep their bits, and so wrap.
  static DType dtype_for(const Tensor& source) {
    return std::is_same_v<T, double> ? DType::Float64 : wide_dtype(source.dtype());
  }

  [[gnu::noinline]] void gather(const std::byte* in, int64_t step, int64_t count, std::byte* out) const {
    if (!converts_) return copy_run(in, static_cast<size_t>(item_), step, count, out);
    if (step == 1) return convert_(in, count, out);
    alignas(64) std::byte packed[kLongestRun * sizeof(T)];
    copy_run(in, static_cast<size_t>(item_), step, count, packed);
    convert_(packed, count, out);
  }

  const std::byte* first_;
  int64_t item_;
  bool converts_;
  Converter convert_;
};

}  // namespace tensorspan
