#include "core/checkpoint/shards/shard_index.h"

#include <cstdio>

#include "core/checkpoint/rules.h"
#include "core/checkpoint/shards/shard_index_spec.h"
#include "core/checkpoint/structure.h"
#include "core/file/path.h"
#include "core/formats/mega/spec.h"
#include "core/value/json.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;

bool is_mega(std::string_view format) { return format == "mega"; }

/// Removes `marker` and the digits after it from the end of `text`, if they are there.
bool strip_number(std::string_view& text, std::string_view marker, size_t fewest_digits) {
  const size_t start = text.find_last_not_of("0123456789") + 1;
  if (text.size() - start < fewest_digits || !text.substr(0, start).ends_with(marker)) return false;
  text = text.substr(0, start - marker.size());
  return true;
}

/// MEGA's loader takes a model's metadata from the index. The first shard has all of it, also what JSON cannot hold.
Value mega_index_metadata(const WriteOptions& options, std::string_view name, const ShardList& list) {
  Value metadata = Value::of(Kind::Dict);
  for (size_t at = 0; at < options.metadata.children.size(); at += 2) {
    try {
      to_json(options.metadata.children[at + 1]);
    } catch (const Error&) {
      continue;
    }
    metadata.append(options.metadata.children[at].text, options.metadata.children[at + 1]);
  }
  metadata.set(mega::key::kAlignment, Value::from_uint(options.alignment.value_or(mega::kPayloadAlignment)));
  metadata.set(mega::key::kTensorInfo, Value::from_text(std::string(mega::kSelfDescribing)));
  metadata.set("mega.tensor.count", Value::from_uint(list.tensors.size()));
  metadata.set("mega.payload.nbytes", Value::from_uint(list.total_size));
  metadata.set("format", Value::from_text(std::string(kMegaIndexFormat)));
  metadata.set("basename", Value::from_text(std::string(name.substr(0, name.size() - extension_of(name).size()))));
  if (options.max_shard_size) metadata.set("max_shard_size", Value::from_uint(*options.max_shard_size));
  return metadata;
}

}  // namespace

bool has_shard_index(const Format& format) {
  return format.name == "safetensors" || format.name == "pytorch" || is_mega(format.name);
}

bool repeats_metadata(const Format& format) { return !is_mega(format.name); }

std::string shard_name(std::string_view name, size_t number, size_t count, std::string_view tag) {
  const std::string extension = extension_of(name);
  char numbers[64];
  std::snprintf(numbers, sizeof numbers, "-%05zu-of-%05zu", number, count);
  std::string shard = std::string(name.substr(0, name.size() - extension.size())) + numbers;
  if (!tag.empty()) shard.append("-new").append(tag);
  return shard + extension;
}

std::string whole_name(std::string_view shard) {
  const std::string extension = extension_of(shard);
  shard.remove_suffix(extension.size());
  strip_number(shard, "-new", 1);
  return strip_number(shard, "-of-", 5) && strip_number(shard, "-", 5) ? std::string(shard) + extension : "";
}

std::string to_shard_index(const Format& format, const WriteOptions& options, std::string_view name,
                           const ShardList& list, std::span<const std::string> shards) {
  Value metadata = is_mega(format.name) ? mega_index_metadata(options, name, list) : Value::of(Kind::Dict);
  metadata.set("total_size", Value::from_uint(list.total_size));
  if (!list.nesting.empty()) metadata.set(kNestingKey, Value::from_text(list.nesting));

  // One tensor to a line, as people are used to reading and searching it.
  std::string json = "{\n  \"metadata\": " + to_json(metadata);
  std::vector<std::string> quoted;
  for (const std::string& shard : shards) quoted.push_back(to_json(Value::from_text(shard)));
  const auto add_line = [&](const std::string& key, const std::string& value) {
    json.append(json.back() == '{' ? "\n    " : ",\n    ").append(key).append(": ").append(value);
  };
  if (is_mega(format.name)) {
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
