#pragma once

#include "core/checkpoint/format.h"

/// The JSON file that lists a set of shards, as Hugging Face's and MEGA's tools have it.
namespace tensorspan {

/// Follows the name that the checkpoint would have as one file.
inline constexpr std::string_view kIndexSuffix = ".index.json";

/// Whether the format's shards go with such an index. Any other is given `max_shard_size` itself.
bool has_shard_index(const Format& format);
/// Whether the format's tools look for the metadata in every shard, or only in the first and the index.
bool repeats_metadata(const Format& format);

/// "model-00001-of-00004.safetensors" for `number` 1 of "model.safetensors". A `tag` of digits goes before the
/// extension.
std::string shard_name(std::string_view name, size_t number, size_t count, std::string_view tag = {});
/// The inverse: the `name` that a shard's was made from. Empty for a file that is not named as a shard.
std::string whole_name(std::string_view shard);

/// What an index says.
struct ShardList {
  /// Each tensor's name and its shard's position, in order.
  std::vector<std::pair<std::string, size_t>> tensors;
  uint64_t total_size = 0;
  /// The value of `kNestingKey`, or empty.
  std::string nesting;
};
std::string to_shard_index(const Format& format, const WriteOptions& options, std::string_view name,
                           const ShardList& list, std::span<const std::string> shards);

/// Whether `path` can be read, and is a shard index. Its shards need not exist.
bool is_shard_index(const std::string& path);

/// Opens each shard that `file` names, beside it, with `open_shard`. Fills all but `path`.
Index read_shard_index(const File& file, Index (*open_shard)(const std::string& path));

}  // namespace tensorspan
