#include "core/checkpoint/shard_values.h"

#include <unordered_map>

#include "core/checkpoint/structure.h"
#include "core/value/wire.h"

namespace tensorspan {

using Kind = Value::Kind;

Value other_values(const Value& dict, std::span<const Entry> entries) {
  Value others = Value::of(Kind::Dict);
  for (size_t at = 0; at < dict.items.size(); at += 2) {
    const Value& key = dict.items[at];
    const Value& value = dict.items[at + 1];
    if (key.is(Kind::Text) && value.is(Kind::Item) && entries[static_cast<size_t>(value.integer)].name == key.text) {
      continue;
    }
    others.items.push_back(key);
    others.items.push_back(value);
  }
  return others;
}

void join_repeated_keys(Value& dict) {
  std::vector<Value> items;
  std::unordered_map<std::string, size_t> positions;
  for (size_t at = 0; at < dict.items.size(); at += 2) {
    Value& value = dict.items[at + 1];
    const auto [first, is_new] = positions.try_emplace(to_wire(dict.items[at]), items.size() + 1);
    if (is_new) {
      items.push_back(std::move(dict.items[at]));
      items.push_back(std::move(value));
    } else if (Value& kept = items[first->second]; kept.is(Kind::Dict) && value.is(Kind::Dict)) {
      for (Value& item : value.items) kept.items.push_back(std::move(item));
    } else if (to_wire(kept) != to_wire(value)) {
      fail(Code::Format, "its shards have different values for the key ", quote(step_to(dict, at)), ".");
    }
  }
  for (size_t at = 1; at < items.size(); at += 2) {
    if (items[at].is(Kind::Dict)) join_repeated_keys(items[at]);
  }
  dict.items = std::move(items);
}

}  // namespace tensorspan
