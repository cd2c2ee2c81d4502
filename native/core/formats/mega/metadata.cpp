#include "core/formats/mega/metadata.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_set>
#include <utility>

#include "core/formats/mega/spec.h"
#include "core/value/typed.h"

namespace tensorspan::mega {
namespace {

using Kind = Value::Kind;

/// The numbering resembles GGUF's, but is not the same.
enum Type : uint32_t { kU8, kI8, kU16, kI16, kU32, kI32, kU64, kI64, kF32, kF64, kBool, kText, kArray };
constexpr DType kScalarTypes[] = {DType::UInt8,   DType::Int8,    DType::UInt16, DType::Int16,
                                  DType::UInt32,  DType::Int32,   DType::UInt64, DType::Int64,
                                  DType::Float32, DType::Float64, DType::Bool};

constexpr std::string_view kEscape = "tensorspan.escaped.";

class Reader {
 public:
  explicit Reader(Cursor& cursor) : cursor_(cursor) {}

  Value read_all(uint64_t count) {
    cursor_.check_count(count, 13, "metadata entries");
    spend(count);
    Value dict = Value::of(Kind::Dict);
    std::unordered_set<std::string> seen;
    for (uint64_t at = 0; at < count; ++at) {
      key_ = cursor_.str64();
      if (!is_utf8(key_)) refuse("has a key that is not UTF-8.");
      if (!seen.insert(key_).second) refuse("is there twice.");
      dict.append(key_, read(read_type(), 0));
    }
    return dict;
  }

 private:
  template <typename... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    cursor_.file().refuse("its metadata ", quote(key_), " ", parts...);
  }

  void spend(uint64_t values) {
    if (values > values_left_) cursor_.file().refuse("its metadata has over ", kMaxMetadataValues, " values.");
    values_left_ -= values;
  }

  uint32_t read_type() {
    const uint32_t type = cursor_.u32();
    if (type > kArray) refuse("has the unknown type ", type, ".");
    return type;
  }

  Value read(uint32_t type, size_t depth) {
    if (type == kText) return Value::from_text(std::string(cursor_.str64()));
    if (type == kArray) return read_array(depth);
    const DType dtype = kScalarTypes[type];
    return number_at(cursor_.bytes(info(dtype).item_size).data(), dtype);
  }

  Value read_array(size_t depth) {
    if (depth == kMaxArrayDepth) refuse("has arrays nested over ", kMaxArrayDepth, " deep.");
    const uint32_t type = read_type();
    const uint64_t count = cursor_.u64();
    cursor_.check_count(count, type < kText ? info(kScalarTypes[type]).item_size : 8, "array elements");
    spend(count);
    Value list = Value::of(Kind::List);
    if (count == 0 && type < kText) list.stored_as = kScalarTypes[type];
    if (type < kText) list.children.reserve(count);
    for (uint64_t at = 0; at < count; ++at) list.children.push_back(read(type, depth + 1));
    return list;
  }

  Cursor& cursor_;
  std::string key_;
  uint64_t values_left_ = kMaxMetadataValues;
};

bool fits(const Value& value, uint32_t type, size_t depth);

/// The one type that all of `values` are stored as: the one they came with, else the first that loses nothing, which is
/// the one that megatensors writes where it has any.
std::optional<uint32_t> common_type(std::span<const Value> values, std::optional<DType> stored_as, size_t depth) {
  const auto suits = [&](uint32_t type) {
    return std::ranges::all_of(values, [&](const Value& value) { return fits(value, type, depth); });
  };
  const auto known = static_cast<uint32_t>(std::ranges::find(kScalarTypes, stored_as) - kScalarTypes);
  if (known < kText && suits(known)) return known;
  for (const uint32_t type : {kText, kBool, kU32, kU64, kI64, kF64, kArray}) {
    if (suits(type)) return type;
  }
  return std::nullopt;
}

std::optional<uint32_t> metadata_type(const Value& value) { return common_type({&value, 1}, value.stored_as, 0); }

std::optional<uint32_t> element_type(const Value& list, size_t depth) {
  return common_type(list.children, list.children.empty() ? list.stored_as : list.children[0].stored_as, depth + 1);
}

bool fits(const Value& value, uint32_t type, size_t depth) {
  if (type == kText) return value.is(Kind::Text) && is_utf8(value.text);
  if (type == kBool) return value.is(Kind::Bool);
  if (type == kArray) return value.is(Kind::List) && depth < kMaxArrayDepth && element_type(value, depth);
  bool is_held = false;
  with_number_type(kScalarTypes[type], [&]<typename T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      const double real = value.real;
      is_held =
          value.is(Kind::Float) &&
          (!std::isfinite(real) || (std::abs(real) <= std::numeric_limits<T>::max() && static_cast<T>(real) == real));
    } else {
      is_held = value.is(Kind::Int) ? std::in_range<T>(value.integer) : type == kU64 && value.as_uint();
    }
  });
  return is_held;
}

/// Returns how many values it wrote.
uint64_t write_value(const Value& value, uint32_t type, size_t depth, std::string& out) {
  uint64_t count = 1;
  if (type == kText) {
    put_text<uint64_t>(out, value.text);
  } else if (type == kBool) {
    put<uint8_t>(out, value.integer != 0);
  } else if (type == kArray) {
    const uint32_t elements = element_type(value, depth).value();
    put(out, elements);
    put<uint64_t>(out, value.children.size());
    for (const Value& child : value.children) count += write_value(child, elements, depth + 1, out);
  } else {
    with_number_type(kScalarTypes[type], [&]<typename T>(T) {
      if constexpr (std::is_floating_point_v<T>)
        put(out, static_cast<T>(value.real));
      else
        put(out, value.is(Kind::Int) ? static_cast<T>(value.integer) : static_cast<T>(value.as_uint().value()));
    });
  }
  return count;
}

/// Whether the key describes this one file, and so would be false in any other.
bool is_structural(std::string_view name) {
  static constexpr std::string_view kKeys[] = {key::kExpertBound, key::kPayloadCrc32, key::kPayloadSha256,
                                               key::kContainer,   key::kNesting,      key::kByteOrder,
                                               key::kDevices,     key::kChecksum,     key::kChecksums};
  return is_geometry(name) || name.starts_with("mega.shard.") || name.starts_with("mega.trust.") ||
         std::ranges::count(kKeys, name) != 0;
}

bool needs_escape(std::string_view name) {
  while (name.starts_with(kEscape)) name.remove_prefix(kEscape.size());
  return is_structural(name);
}

}  // namespace

Value read_metadata(Cursor& cursor, uint64_t count) { return Reader(cursor).read_all(count); }

bool holds_metadata(const Value& value) { return metadata_type(value).has_value(); }

void write_metadata(const Value& dict, std::string& out) {
  uint64_t count = 0;
  for (size_t at = 0; at < dict.children.size(); at += 2) {
    const std::string& name = dict.children[at].text;
    const auto type = metadata_type(dict.children[at + 1]);
    if (!type) fail(Code::Unsupported, "MEGA has no type for the metadata ", quote(name), ".");
    put_text<uint64_t>(out, name);
    put(out, *type);
    count += write_value(dict.children[at + 1], *type, 0, out);
  }
  if (count > kMaxMetadataValues) {
    fail(Code::TooLarge, "The metadata has ", count, " values, and the limit for MEGA is ", kMaxMetadataValues, ".");
  }
}

bool is_geometry(std::string_view name) {
  if (name == key::kAlignment || name == key::kTensorInfo) return true;
  if (!name.ends_with(".count") && !name.ends_with(".format")) return false;
  const std::string_view table = name.substr(0, name.rfind('.'));
  return table == key::kChunks || table == key::kSegments || table == key::kExperts;
}

std::string escape_key(const std::string& key) { return needs_escape(key) ? std::string(kEscape) + key : key; }

Value take_user_metadata(Value& stored) {
  Value structural = Value::of(Kind::Dict);
  Value user = Value::of(Kind::Dict);
  for (size_t at = 0; at < stored.children.size(); at += 2) {
    std::string& name = stored.children[at].text;
    Value& home = is_structural(name) ? structural : user;
    if (name.starts_with(kEscape) && needs_escape(name)) name.erase(0, kEscape.size());
    home.append(std::move(name), std::move(stored.children[at + 1]));
  }
  stored = std::move(structural);
  return user;
}

std::optional<uint64_t> find_uint(const File& file, const Value& metadata, std::string_view key) {
  const Value* value = metadata.find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->as_uint()) file.refuse("its ", key, " is not an integer of 0 or more.");
  return value->as_uint();
}

std::optional<std::string_view> find_text(const File& file, const Value& metadata, std::string_view key) {
  const Value* value = metadata.find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is(Kind::Text)) file.refuse("its ", key, " is ", describe(value->kind), ", not text.");
  return value->text;
}

}  // namespace tensorspan::mega
