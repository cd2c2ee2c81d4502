#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/tensor/dtype.h"

/// The names that each version gives to element types and layouts.
namespace tensorspan::ztensor {

enum class Version { V0_1, V1_0, V1_1, V1_2, V2 };
std::string_view name_of(Version version);

inline constexpr std::string_view kCsr2 = "zt.sparse_csr/1";
inline constexpr std::string_view kCoo2 = "zt.sparse_coo/1";
inline constexpr std::string_view kSeekable = "zt.zstd-seekable/1";
/// The packed type, in a file and here.
inline constexpr std::string_view kStoredFloat4 = "f4_e2m1";
inline constexpr std::string_view kFloat4 = "float4_e2m1fn";

/// A manifest's `dtype`, and the `type` that gives it a meaning, if any.
struct StoredType {
  std::string_view dtype;
  std::string_view type;
};

/// How the version names `dtype`, or nothing where it has no such type.
std::optional<StoredType> store_as(DType dtype, Version version);

/// What a manifest's `dtype` means by itself.
std::optional<DType> parse_dtype(std::string_view dtype, Version version);

/// Gives nothing for a `type` that is not in the dtype table. Throws a message fragment when a known type has the wrong
/// `dtype`.
std::optional<DType> parse_type(StoredType stored);

/// A file's name for a layout or a type that is only carried. One that would be taken for ours gets "raw:" before it.
std::string carried_name(std::string_view name);
std::string_view stored_name(std::string_view carried);

}  // namespace tensorspan::ztensor
