#pragma once

#include <algorithm>
#include <string_view>

#include "core/tensor/dtype.h"

namespace tensorspan::pytorch {

struct NumPyType {
  /// How a pickle spells the type.
  std::string_view code;
  DType dtype;
};

inline constexpr NumPyType kNumPyTypes[] = {
    {"b1", DType::Bool},      {"i1", DType::Int8},        {"i2", DType::Int16},   {"i4", DType::Int32},
    {"i8", DType::Int64},     {"u1", DType::UInt8},       {"u2", DType::UInt16},  {"u4", DType::UInt32},
    {"u8", DType::UInt64},    {"f2", DType::Float16},     {"f4", DType::Float32}, {"f8", DType::Float64},
    {"c8", DType::Complex64}, {"c16", DType::Complex128},
};

/// Empty for a dtype that NumPy lacks.
inline std::string_view numpy_code_of(DType dtype) {
  const auto found = std::ranges::find(kNumPyTypes, dtype, &NumPyType::dtype);
  return found == std::end(kNumPyTypes) ? "" : found->code;
}

/// NumPy 2 renamed `core` to `_core`.
inline constexpr std::string_view kNumPy1Core = "numpy.core.";
inline constexpr std::string_view kNumPy2Core = "numpy._core.";

/// Whether `name` is `function` in the core of either version.
inline bool is_numpy_function(std::string_view name, std::string_view function) {
  const std::string_view package = name.starts_with(kNumPy1Core) ? kNumPy1Core : kNumPy2Core;
  return name.starts_with(package) && name.substr(package.size()) == function;
}

}  // namespace tensorspan::pytorch
