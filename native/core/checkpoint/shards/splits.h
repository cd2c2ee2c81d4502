#pragma once

#include "core/checkpoint/format.h"

/// Shards with no index, as GGUF has them: each file says which of how many it is, and the first has the metadata. A
/// set counts while its first file stands, so saving places that one last and removes it first.
namespace tensorspan {

bool has_splits(const Format& format);

/// What such a format's `create` returns.
class SplitWriter : public FormatWriter {
 public:
  /// Comes before `finish` in each file of a set. `tensor_count` is that of the whole set.
  virtual void set_split(size_t position, size_t count, size_t tensor_count) = 0;
};

/// The `tag` that `shard_name` was given, for a file that is named as a shard.
std::string shard_tag(std::string_view shard);
bool is_first_shard(std::string_view shard);

/// The first file of the newest set that `path` was saved as. Empty if there is none.
std::string find_first_split(const std::string& path);

}  // namespace tensorspan
