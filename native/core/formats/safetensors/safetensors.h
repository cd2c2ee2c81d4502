#pragma once

#include <string_view>
#include <vector>

#include "core/checkpoint/format.h"

/// A file is the header's length as a little-endian u64, the header's JSON, and the tensors' bytes with no gaps.
namespace tensorspan::safetensors {

inline constexpr uint64_t kLengthSize = 8;
/// The reference implementation's limit.
inline constexpr uint64_t kMaxHeaderSize = 100'000'000;
inline constexpr std::string_view kMetadataKey = "__metadata__";

struct Type {
  /// The type's name in the header.
  std::string_view code;
  /// The name is what `Description::dtype` has.
  std::string_view name;
  unsigned bits;
  /// The dtype of the part that holds the data.
  DType stored_as;
};

/// The types are in the reference's order of rank, so that comparing pointers compares ranks. A higher rank is never
/// narrower.
inline constexpr Type kTypes[] = {
    {"BOOL", "bool", 8, DType::Bool},
    {"F4", "float4_e2m1fn", 4, DType::UInt8},
    {"F6_E2M3", "float6_e2m3fn", 6, DType::UInt8},
    {"F6_E3M2", "float6_e3m2fn", 6, DType::UInt8},
    {"U8", "uint8", 8, DType::UInt8},
    {"I8", "int8", 8, DType::Int8},
    {"F8_E5M2", "float8_e5m2", 8, DType::Float8E5M2},
    {"F8_E4M3", "float8_e4m3fn", 8, DType::Float8E4M3FN},
    {"F8_E8M0", "float8_e8m0fnu", 8, DType::Float8E8M0FNU},
    {"F8_E4M3FNUZ", "float8_e4m3fnuz", 8, DType::Float8E4M3FNUZ},
    {"F8_E5M2FNUZ", "float8_e5m2fnuz", 8, DType::Float8E5M2FNUZ},
    {"I16", "int16", 16, DType::Int16},
    {"U16", "uint16", 16, DType::UInt16},
    {"F16", "float16", 16, DType::Float16},
    {"BF16", "bfloat16", 16, DType::BFloat16},
    {"I32", "int32", 32, DType::Int32},
    {"U32", "uint32", 32, DType::UInt32},
    {"F32", "float32", 32, DType::Float32},
    {"C64", "complex64", 64, DType::Complex64},
    {"F64", "float64", 64, DType::Float64},
    {"I64", "int64", 64, DType::Int64},
    {"U64", "uint64", 64, DType::UInt64},
};

/// Null when no type has `wanted` as its `field`.
inline const Type* find_type(std::string_view Type::* field, std::string_view wanted) {
  for (const Type* type = std::end(kTypes); type != kTypes;) {
    if ((--type)->*field == wanted) return type;
  }
  return nullptr;
}

/// A header that is well formed, and not yet checked against the file. Its text points into the JSON.
struct Header {
  struct Record {
    std::string_view name;
    const Type* type = nullptr;
    Dims shape;
    uint64_t begin = 0;
    uint64_t end = 0;
  };
  std::vector<Record> records;
  std::vector<std::pair<std::string_view, std::string_view>> metadata;
};

/// Parses a header, and overwrites `json` on the way. `file` is for messages.
Header parse_header(std::string& json, const File& file);

Index read(const FilePtr& file);
std::unique_ptr<FormatWriter> create(Output& output, const WriteOptions& options);

}  // namespace tensorspan::safetensors
