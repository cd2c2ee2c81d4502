#pragma once

#include <array>

#include "core/value/value.h"

/// The fields of a `Value::Kind::Record`.
namespace tensorspan::record {

/// Positions in `children`. Any of them may be null. Otherwise they are a tuple, a dict, any value, a list and a dict.
/// With no args, the record stands for the class or the function itself.
enum Field : size_t { kArgs, kKwargs, kState, kItems, kEntries };

inline constexpr std::array<std::string_view, 5> kFieldNames = {"args", "kwargs", "state", "items", "entries"};

/// `args` is a tuple, or null for the class or the function itself.
inline Value make(std::string_view name, Value args) {
  Value made = Value::of(Value::Kind::Record, std::vector<Value>(kFieldNames.size()));
  made.text = name;
  made.children[kArgs] = std::move(args);
  return made;
}

inline bool is_valid(const Value& record) {
  using enum Value::Kind;
  const auto has = [&](Field field, Value::Kind kind) {
    return record.children[field].is(Null) || (record.children[field].is(kind) && record.children[field].identity == 0);
  };
  return record.children.size() == kFieldNames.size() && has(kArgs, Tuple) && has(kKwargs, Dict) && has(kItems, List) &&
         has(kEntries, Dict);
}

/// Makes a record from the list that the wire and the nesting JSON have for one: its name, whether it is made by
/// `__new__`, and the five fields. Any other list gives nothing.
inline std::optional<Value> from_list(std::vector<Value> list) {
  if (list.size() < 2 || !list[0].is(Value::Kind::Text) || !list[1].is(Value::Kind::Bool)) return {};
  if (!is_utf8(list[0].text)) return {};
  Value record = Value::of(Value::Kind::Record);
  record.text = std::move(list[0].text);
  record.integer = list[1].integer;
  list.erase(list.begin(), list.begin() + 2);
  record.children = std::move(list);
  if (!is_valid(record)) return {};
  return record;
}

}  // namespace tensorspan::record
