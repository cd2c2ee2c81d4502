#pragma once

#include "core/checkpoint/format.h"

// What MEGA's tools put in the metadata of a shard index. `IndexedShards` describes the two functions.
namespace tensorspan::mega {

/// MEGA's loader takes a model's metadata from the shard index. The values that JSON cannot hold are left out, and are
/// only in the first shard.
Value make_index_metadata(const WriteOptions& options, std::string_view name, const ShardList& list);
bool claim_index_metadata(Value& metadata);

}  // namespace tensorspan::mega
