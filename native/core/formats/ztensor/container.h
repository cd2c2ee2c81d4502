#pragma once

#include <map>

#include "core/formats/ztensor/manifest.h"

/// The files of version 2: a root that has the manifest, and any shards beside it.
namespace tensorspan::ztensor {

/// Every blob starts on a multiple of this, and none at 0.
inline constexpr uint64_t kPage = 4096;

struct Footer {
  static constexpr uint64_t kSize = 40;

  /// The manifest's offset, length and hash are all 0 in a data shard, which has no manifest.
  uint64_t offset = 0;
  uint64_t length = 0;
  uint64_t hash = 0;

  static Footer read(const File& file);
  std::string bytes() const;
};

struct Shard {
  uint64_t size = 0;
  std::string_view digest;
};
using Shards = std::map<std::string_view, Shard>;

Shards read_shards(cbor::Reader& reader);

/// Shard `name` of <stem>.zt is <stem>-<name>.zt.
std::string shard_path(const std::string& root, std::string_view name);

/// Opens a shard, checks its size and its container, and adds the check of its digest to `index`. Gives null when there
/// is no such file.
FilePtr open_shard(const File& root, std::string_view name, const Shard& shard, Index& index);

/// The sorted names of the shards of the file at `path`. The list is empty when that file is missing, damaged or of
/// another kind, and absent when the system fails to tell.
std::optional<std::vector<std::string>> shard_names_at(const std::string& path);

}  // namespace tensorspan::ztensor
