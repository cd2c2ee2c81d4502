#include "core/checkpoint/shards/shard_values.h"

#include <unordered_map>

#include "core/checkpoint/structure.h"
#include "core/value/references.h"
#include "core/value/wire.h"

namespace tensorspan {

using Kind = Value::Kind;

Value other_values(const Value& dict, std::span<const Entry> entries) {
  Value others = Value::of(Kind::Dict);
  for (size_t at = 0; at < dict.children.size(); at += 2) {
    const Value& key = dict.children[at];
    const Value& value = dict.children[at + 1];
    if (key.is(Kind::Text) && value.is(Kind::Item) && entries[static_cast<size_t>(value.integer)].name == key.text) {
      continue;
    }
    others.children.push_back(key);
    others.children.push_back(value);
  }
  // Shards may repeat a value, which is then compared.
  copy_references(others, [](const SharedContents&, bool) { return true; });
  return others;
}

void join_repeated_keys(Value& dict) {
  std::vector<Value> children;
  std::unordered_map<std::string, size_t> positions;
  for (size_t at = 0; at < dict.children.size(); at += 2) {
    Value& value = dict.children[at + 1];
    const auto [first, is_new] = positions.try_emplace(to_wire(dict.children[at]), children.size() + 1);
    if (is_new) {
      children.push_back(std::move(dict.children[at]));
      children.push_back(std::move(value));
    } else if (Value& kept = children[first->second]; kept.is(Kind::Dict) && value.is(Kind::Dict)) {
      for (Value& child : value.children) kept.children.push_back(std::move(child));
    } else if (to_wire(kept) != to_wire(value)) {
      fail(Code::Format, "its shards have different values for the key ", quote(step_to(dict, at)), ".");
    }
  }
  for (size_t at = 1; at < children.size(); at += 2) {
    if (children[at].is(Kind::Dict)) join_repeated_keys(children[at]);
  }
  dict.children = std::move(children);
}

}  // namespace tensorspan
