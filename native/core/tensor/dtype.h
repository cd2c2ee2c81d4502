#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace tensorspan {

/// The values travel in tensor records (see protocol/), so new ones go at the end.
enum class DType : uint8_t {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  Float8E8M0FNU,
  Float8E3M4,
  Float8E4M3,
  Float8E4M3B11FNUZ,
  Complex32,
  BComplex32,
  Float8E5M3FNU,
};

struct DTypeInfo {
  DType dtype;
  /// This is PyTorch's name, or ml_dtypes' for a type that PyTorch lacks.
  std::string_view name;
  size_t item_size;
  /// DLPack has no code for some types.
  std::optional<uint8_t> dlpack_code;
};

/// Gives every dtype, indexed by its value.
std::span<const DTypeInfo> dtypes();
inline const DTypeInfo& info(DType dtype) { return dtypes()[static_cast<size_t>(dtype)]; }
std::optional<DType> find_dtype(std::string_view name);

/// Gives the dtype of a complex dtype's two parts, and any other dtype itself.
constexpr DType real_dtype(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::Complex32: return DType::Float16;
    case DType::BComplex32: return DType::BFloat16;
    case DType::Complex64: return DType::Float32;
    case DType::Complex128: return DType::Float64;
    default: return dtype;
  }
  // clang-format on
}

constexpr bool is_complex(DType dtype) { return real_dtype(dtype) != dtype; }
inline size_t alignment_of(DType dtype) { return info(real_dtype(dtype)).item_size; }

}  // namespace tensorspan
