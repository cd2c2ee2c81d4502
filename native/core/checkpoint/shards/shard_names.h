#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// How the files of a set of shards are named, after the name that the checkpoint would have as one file.
namespace tensorspan {

/// The shard index of "model.safetensors" is "model.safetensors.index.json".
inline constexpr std::string_view kIndexSuffix = ".index.json";

/// The names that the shard index of `name` may have. The first ends with `kIndexSuffix`. For a variant, such as
/// "model.fp16.safetensors", "model.safetensors.index.fp16.json" follows, and then the older
/// "model.safetensors.fp16.index.json".
std::vector<std::string> index_names(std::string_view name);
/// The `name` that has `index` among its `index_names`, or empty.
std::string indexed_name(std::string_view index);

/// Gives "model-00001-of-00004.safetensors" for `number` 1 of "model.safetensors". A `tag` of digits goes before the
/// extension, and keeps the shards of a new set apart from those that they are about to replace.
std::string shard_name(std::string_view name, size_t number, size_t count, std::string_view tag = {});

/// The `name` that `shard_name` made `shard` from. It is empty for a file that is not named as a shard.
std::string whole_name(std::string_view shard);
/// The `tag` that `shard_name` was given, or empty.
std::string shard_tag(std::string_view shard);
bool is_first_shard(std::string_view shard);

/// `whole_name`, which also gives "model.fp16.bin" for "model-00001-of-00002.fp16.bin", as older tools call a variant's
/// shards.
std::string set_name(std::string_view shard);

struct ShardNumber {
  size_t number;
  size_t count;
};
/// The two numbers of a name that has a `set_name`.
std::optional<ShardNumber> shard_number(std::string_view shard);

}  // namespace tensorspan
