#pragma once

#include "core/checkpoint/format.h"
#include "core/checkpoint/shards/shard_names.h"

// The JSON file that lists a set of shards, as Hugging Face's tools write it.
namespace tensorspan {

inline constexpr uint64_t kMaxIndexSize = 100'000'000;

/// The text of the shard index for the files `shards`. `name` is what the checkpoint would be called as one file.
std::string to_shard_index(const IndexedShards& rules, const WriteOptions& options, std::string_view name,
                           const ShardList& list, std::span<const std::string> shards);

/// Whether `path` can be read, and is a shard index. Its shards need not exist.
bool is_shard_index(const std::string& path);
/// The shards that the shard index at `path` names. Any other file has none.
std::set<std::string> shards_listed_in(const std::string& path);

using OpenShard = Index (*)(const FormatTable& formats, const FilePtr& file);

/// Opens each shard that the shard index `file` names, with `open_shard`, and joins them into one index whose `path` is
/// left empty.
Index read_shard_index(const FormatTable& formats, const File& file, OpenShard open_shard);

}  // namespace tensorspan
