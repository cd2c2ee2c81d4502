#pragma once

#include <span>

#include "core/base/error.h"
#include "core/value/value.h"

/// Takes fields from the JSON that describes a program's tensors. The functions throw message fragments.
namespace tensorspan::pytorch {

[[noreturn]] inline void refuse_field(std::string_view key, std::string_view wanted) {
  fail(Code::Format, "in its description of its tensors, ", quote(key), " is missing or is not ", wanted, ".");
}

inline const Value& field_of(const Value& dict, std::string_view key, Value::Kind kind) {
  const Value* value = dict.find(key);
  if (value == nullptr || !value->is(kind)) refuse_field(key, describe(kind));
  return *value;
}

/// A list that is absent counts as empty.
inline std::span<const Value> list_of(const Value& dict, std::string_view key) {
  if (dict.find(key) == nullptr) return {};
  return field_of(dict, key, Value::Kind::List).children;
}

}  // namespace tensorspan::pytorch
