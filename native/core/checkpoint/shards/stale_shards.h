#pragma once

#include <span>
#include <string>

namespace tensorspan {

/// Removes the shards and the shard indexes that were saved under `name`, except for those in `kept`. `folder` ends
/// with a slash. Throws `Code::File` if an index cannot be removed.
void remove_stale_shards(const std::string& folder, const std::string& name, std::span<const std::string> kept);

}  // namespace tensorspan
