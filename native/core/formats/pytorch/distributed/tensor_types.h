#pragma once

#include "core/checkpoint/chunks.h"

namespace tensorspan::pytorch::distributed {

/// What an entry makes of one of PyTorch's dtypes.
struct TensorType {
  std::string_view name;
  /// The dtype of the units that the metadata's shapes count.
  DType unit;
  /// How many of an entry's elements are in a unit.
  int64_t packed = 1;

  /// An entry's shape for a shape of units.
  Dims unpack(Dims shape) const {
    if (!shape.empty()) shape.back() *= packed;
    return shape;
  }
  uint64_t size_of(const Box& box) const {
    return static_cast<uint64_t>(element_count(box.sizes, unit)) * info(unit).item_size;
  }
};

/// `dtype` is PyTorch's name, without "torch.".
inline std::optional<TensorType> find_tensor_type(std::string_view dtype) {
  if (dtype == "float4_e2m1fn_x2") return TensorType{"float4_e2m1fn", DType::UInt8, 2};
  const std::optional<DType> unit = find_dtype(dtype);
  if (!unit) return {};
  return TensorType{info(*unit).name, *unit};
}

}  // namespace tensorspan::pytorch::distributed
