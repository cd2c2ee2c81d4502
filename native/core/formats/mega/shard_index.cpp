#include "core/formats/mega/shard_index.h"

#include "core/file/path.h"
#include "core/formats/mega/spec.h"
#include "core/value/json.h"

namespace tensorspan::mega {
namespace {

constexpr std::string_view kIndexFormat = "mega-sharded-index-v1";
constexpr std::string_view kTensorCountKey = "mega.tensor.count";
constexpr std::string_view kPayloadSizeKey = "mega.payload.nbytes";
/// These keys describe the files of one set, and would be wrong in any other checkpoint.
constexpr std::string_view kKeysOfFiles[] = {"format",        "source",         "basename",      "max_shard_size",
                                             key::kAlignment, key::kTensorInfo, kTensorCountKey, kPayloadSizeKey};

}  // namespace

Value make_index_metadata(const WriteOptions& options, std::string_view name, const ShardList& list) {
  Value metadata = Value::of(Value::Kind::Dict);
  for (size_t at = 0; at < options.metadata.children.size(); at += 2) {
    try {
      to_json(options.metadata.children[at + 1]);
    } catch (const Error&) {
      continue;
    }
    metadata.append(options.metadata.children[at].text, options.metadata.children[at + 1]);
  }
  metadata.set(key::kAlignment, Value::from_uint(options.alignment.value_or(kPayloadAlignment)));
  metadata.set(key::kTensorInfo, Value::from_text(std::string(kSelfDescribing)));
  metadata.set(kTensorCountKey, Value::from_uint(list.tensors.size()));
  metadata.set(kPayloadSizeKey, Value::from_uint(list.total_size));
  metadata.set("format", Value::from_text(std::string(kIndexFormat)));
  metadata.set("basename", Value::from_text(std::string(name.substr(0, name.size() - extension_of(name).size()))));
  if (options.max_shard_size) metadata.set("max_shard_size", Value::from_uint(*options.max_shard_size));
  return metadata;
}

bool claim_index_metadata(Value& metadata) {
  const Value* format = metadata.find("format");
  if (format == nullptr || format->text != kIndexFormat) return false;
  for (const std::string_view name : kKeysOfFiles) metadata.take(name);
  return true;
}

}  // namespace tensorspan::mega
