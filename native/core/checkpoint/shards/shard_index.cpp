#include "core/checkpoint/shards/shard_index.h"

#include "core/checkpoint/rules.h"
#include "core/value/json.h"

namespace tensorspan {

std::string to_shard_index(const IndexedShards& rules, const WriteOptions& options, std::string_view name,
                           const ShardList& list, std::span<const std::string> shards) {
  Value metadata =
      rules.make_index_metadata ? rules.make_index_metadata(options, name, list) : Value::of(Value::Kind::Dict);
  metadata.set("total_size", Value::from_uint(list.total_size));
  if (!list.nesting.empty()) metadata.set(kNestingKey, Value::from_text(list.nesting));

  // Each tensor gets a line, since people are used to reading and searching a shard index that way.
  std::string json = "{\n  \"metadata\": " + to_json(metadata);
  std::vector<std::string> quoted;
  for (const std::string& shard : shards) quoted.push_back(to_json(Value::from_text(shard)));
  const auto add_line = [&](const std::string& key, const std::string& value) {
    json.append(json.back() == '{' ? "\n    " : ",\n    ").append(key).append(": ").append(value);
  };
  if (rules.lists_shards) {
    json += ",\n  \"shards\": {";
    for (const std::string& shard : quoted) add_line(shard, shard);
    json += "\n  }";
  }
  json += ",\n  \"weight_map\": {";
  for (const auto& [tensor, shard] : list.tensors) add_line(to_json(Value::from_text(tensor)), quoted[shard]);
  json += "\n  }\n}\n";
  if (json.size() > kMaxIndexSize) fail(Code::TooLarge, "its shard index would have over ", kMaxIndexSize, " bytes.");
  return json;
}

}  // namespace tensorspan
