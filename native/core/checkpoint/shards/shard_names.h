#pragma once

#include <string>
#include <string_view>

// How the files of a set of shards are named, after the name that the checkpoint would have as one file.
namespace tensorspan {

/// The shard index of "model.safetensors" is "model.safetensors.index.json".
inline constexpr std::string_view kIndexSuffix = ".index.json";

/// Gives "model-00001-of-00004.safetensors" for `number` 1 of "model.safetensors". A `tag` of digits goes before the
/// extension, and keeps the shards of a new set apart from those that they are about to replace.
std::string shard_name(std::string_view name, size_t number, size_t count, std::string_view tag = {});

/// The `name` that `shard_name` made `shard` from. It is empty for a file that is not named as a shard.
std::string whole_name(std::string_view shard);
/// The `tag` that `shard_name` was given, or empty.
std::string shard_tag(std::string_view shard);
bool is_first_shard(std::string_view shard);

}  // namespace tensorspan
