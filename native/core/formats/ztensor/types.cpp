#include "core/formats/ztensor/types.h"

#include "core/base/error.h"
#include "core/quant/quant.h"

namespace tensorspan::ztensor {
namespace {

constexpr std::string_view kRaw = "raw:";

struct Row {
  DType ours;
  StoredType stored;
  Version since = Version::V1_1;
};

constexpr Row kRows[] = {
    {DType::Float32, {"f32", {}}},
    {DType::BFloat16, {"bf16", {}}},
    {DType::Float16, {"f16", {}}},
    {DType::Float64, {"f64", {}}},
    {DType::Int64, {"i64", {}}},
    {DType::Int32, {"i32", {}}},
    {DType::Int16, {"i16", {}}},
    {DType::Int8, {"i8", {}}},
    {DType::UInt64, {"u64", {}}},
    {DType::UInt32, {"u32", {}}},
    {DType::UInt16, {"u16", {}}},
    {DType::UInt8, {"u8", {}}},
    {DType::Float8E4M3FN, {"u8", "f8_e4m3fn"}, Version::V1_2},
    {DType::Float8E5M2, {"u8", "f8_e5m2"}, Version::V1_2},
    {DType::Float8E4M3FNUZ, {"u8", "f8_e4m3fnuz"}, Version::V1_2},
    {DType::Float8E5M2FNUZ, {"u8", "f8_e5m2fnuz"}, Version::V1_2},
    {DType::Complex64, {"f32", "complex64"}, Version::V1_2},
    {DType::Complex128, {"f64", "complex128"}, Version::V1_2},
    {DType::Bool, {"u8", "bool"}, Version::V2},
    {DType::Float8E8M0FNU, {"u8", "f8_e8m0"}, Version::V2},
};

/// All but the first are in the document of 1.1, though in no release.
constexpr std::pair<std::string_view, DType> kOnlyInVersion1[] = {
    {"bool", DType::Bool},           {"f8_e4m3", DType::Float8E4M3FN},  {"f8_e5m2", DType::Float8E5M2},
    {"complex64", DType::Complex64}, {"complex128", DType::Complex128},
};

void require_dtype(StoredType stored, std::string_view wanted) {
  if (stored.dtype == wanted) return;
  fail(Code::Format, "its type ", stored.type, " needs the dtype ", wanted, ", not ", quote(stored.dtype), ".");
}

}  // namespace

std::string_view name_of(Version version) {
  constexpr std::string_view kNames[] = {"0.1", "1.0", "1.1", "1.2", "2"};
  return kNames[static_cast<size_t>(version)];
}

std::optional<StoredType> store_as(DType dtype, Version version) {
  if (dtype == DType::Bool && version != Version::V2) return StoredType{"bool", {}};
  for (const Row& row : kRows) {
    if (row.ours == dtype && row.since <= version) return row.stored;
  }
  return std::nullopt;
}

std::optional<DType> parse_dtype(std::string_view dtype, Version version) {
  // The long names of the first two versions are our own.
  if (version <= Version::V1_0) return find_dtype(dtype);
  for (const Row& row : kRows) {
    if (row.stored.dtype == dtype && row.stored.type.empty()) return row.ours;
  }
  for (const auto& [name, ours] : kOnlyInVersion1) {
    if (name == dtype && version != Version::V2) return ours;
  }
  return std::nullopt;
}

std::optional<DType> parse_type(StoredType stored) {
  if (stored.type == kStoredFloat4) require_dtype(stored, "u8");
  for (const Row& row : kRows) {
    if (row.stored.type != stored.type) continue;
    require_dtype(stored, row.stored.dtype);
    return row.ours;
  }
  return std::nullopt;
}

std::string carried_name(std::string_view name) {
  const bool is_ours = name.empty() || find_dtype(name) || packed_bits(name) != 0 || name == layout::kCsr ||
                       name == layout::kCoo || name == layout::kQuantized || name.starts_with(kRaw);
  return std::string(is_ours ? kRaw : "").append(name);
}

std::string_view stored_name(std::string_view carried) {
  return carried.substr(carried.starts_with(kRaw) ? kRaw.size() : 0);
}

}  // namespace tensorspan::ztensor
