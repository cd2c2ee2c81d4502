#pragma once

#include "core/tensor/dtype.h"

namespace tensorspan {

/// Converts contiguous elements by the rules of `cast`, on the caller's thread.
class Converter {
 public:
  using Pass = void (*)(const std::byte* in, int64_t count, std::byte* out);

  Converter(DType from, DType to);

  /// Both sides are aligned for their dtypes, and do not overlap.
  void operator()(const std::byte* in, int64_t count, std::byte* out) const;

 private:
  /// Either is null where it would change nothing.
  Pass widen_ = nullptr;
  Pass narrow_ = nullptr;
  int64_t in_item_;
  int64_t out_item_;
};

}  // namespace tensorspan
