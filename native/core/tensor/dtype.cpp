#include "core/tensor/dtype.h"

namespace tensorspan {
namespace {

constexpr DTypeInfo kTable[] = {
    {DType::Bool, "bool", 1, 6},
    {DType::Int8, "int8", 1, 0},
    {DType::Int16, "int16", 2, 0},
    {DType::Int32, "int32", 4, 0},
    {DType::Int64, "int64", 8, 0},
    {DType::UInt8, "uint8", 1, 1},
    {DType::UInt16, "uint16", 2, 1},
    {DType::UInt32, "uint32", 4, 1},
    {DType::UInt64, "uint64", 8, 1},
    {DType::Float16, "float16", 2, 2},
    {DType::BFloat16, "bfloat16", 2, 4},
    {DType::Float32, "float32", 4, 2},
    {DType::Float64, "float64", 8, 2},
    {DType::Complex64, "complex64", 8, 5},
    {DType::Complex128, "complex128", 16, 5},
    {DType::Float8E4M3FN, "float8_e4m3fn", 1, 10},
    {DType::Float8E4M3FNUZ, "float8_e4m3fnuz", 1, 11},
    {DType::Float8E5M2, "float8_e5m2", 1, 12},
    {DType::Float8E5M2FNUZ, "float8_e5m2fnuz", 1, 13},
    {DType::Float8E8M0FNU, "float8_e8m0fnu", 1, 14},
    {DType::Float8E3M4, "float8_e3m4", 1, 7},
    {DType::Float8E4M3, "float8_e4m3", 1, 8},
    {DType::Float8E4M3B11FNUZ, "float8_e4m3b11fnuz", 1, 9},
    {DType::Complex32, "complex32", 4, 5},
    {DType::BComplex32, "bcomplex32", 4, std::nullopt},
    {DType::Float8E5M3FNU, "float8_e5m3fnu", 1, std::nullopt},
};

constexpr bool rows_are_in_order() {
  for (size_t i = 0; i < std::size(kTable); ++i) {
    if (static_cast<size_t>(kTable[i].dtype) != i) return false;
  }
  return true;
}
static_assert(rows_are_in_order());

}  // namespace

std::span<const DTypeInfo> dtypes() { return kTable; }

std::optional<DType> find_dtype(std::string_view name) {
  for (const DTypeInfo& row : kTable) {
    if (row.name == name) return row.dtype;
  }
  return std::nullopt;
}

}  // namespace tensorspan
