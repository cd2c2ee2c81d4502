#pragma once

#include <string_view>

#include "core/tensor/dtype.h"

namespace tensorspan::pytorch {

struct StorageClass {
  /// The class's name in the module `torch`.
  std::string_view name;
  DType dtype;
};

/// The dtypes that `_rebuild_tensor_v2` takes from the storage's class. Every other goes through `_rebuild_tensor_v3`,
/// with a `torch.storage.UntypedStorage` that counts bytes and the global `torch.<dtype>`.
inline constexpr StorageClass kStorageClasses[] = {
    {"FloatStorage", DType::Float32},
    {"DoubleStorage", DType::Float64},
    {"HalfStorage", DType::Float16},
    {"BFloat16Storage", DType::BFloat16},
    {"LongStorage", DType::Int64},
    {"IntStorage", DType::Int32},
    {"ShortStorage", DType::Int16},
    {"CharStorage", DType::Int8},
    {"ByteStorage", DType::UInt8},
    {"BoolStorage", DType::Bool},
    {"ComplexFloatStorage", DType::Complex64},
    {"ComplexDoubleStorage", DType::Complex128},
};

/// These load as the integers that they hold.
inline constexpr StorageClass kOtherStorageClasses[] = {
    {"UntypedStorage", DType::UInt8}, {"QInt8Storage", DType::Int8},     {"QUInt8Storage", DType::UInt8},
    {"QInt32Storage", DType::Int32},  {"QUInt4x2Storage", DType::UInt8}, {"QUInt2x4Storage", DType::UInt8}};

/// Whether PyTorch has `dtype`.
inline bool has_dtype(DType dtype) {
  return dtype != DType::Float8E3M4 && dtype != DType::Float8E4M3 && dtype != DType::Float8E4M3B11FNUZ;
}

}  // namespace tensorspan::pytorch
