#pragma once

#include <unordered_set>

#include "core/checkpoint/format.h"

/// The rules of docs/formats.md for what a format cannot hold by itself. The functions here throw message fragments.
namespace tensorspan {

/// The metadata key of the nesting JSON, which records nesting and ties. Released files fix its spelling.
inline constexpr std::string_view kNestingKey = "tensorspan.layout";
/// The metadata key of the origins of the nesting's values.
inline constexpr std::string_view kOriginsKey = "tensorspan.classes";
/// The metadata key of a JSON list of those keys whose values are JSON text.
inline constexpr std::string_view kJsonKeysKey = "tensorspan.json";

/// Gives the caller's metadata as the format can hold it. Refuses the keys above.
Value encode_metadata(const Value& metadata, const Abilities& abilities);

/// For each item, the position of the first that is the same view of the same memory.
std::vector<size_t> find_ties(std::span<const CompactItem> items);

/// Turns the keys above back into structure and values, and lists the tied names of a flat dict as
/// entries.
void undo_rules(Index& index);

/// Calls `visit` with the position of each item under `value`, depth first.
template <typename SomeValue, typename Visit>
void for_each_position(SomeValue& value, Visit&& visit) {
  if (value.is(Value::Kind::Item)) visit(value.integer);
  for (auto& child : value.children) for_each_position(child, visit);
}

/// The text of a dict's keys, for where `Value::find` would take quadratic time.
std::unordered_set<std::string> keys_of(const Value& dict);

}  // namespace tensorspan
