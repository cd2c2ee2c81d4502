#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan {

/// One checkpoint in a folder, however many files it has.
struct Candidate {
  /// What the checkpoint would be called as one file.
  std::string name;
  /// The format that the name tells. It is null for a shard index with another name.
  const Format* format = nullptr;
  /// For shards that nothing lists, one of them.
  std::string unlisted_shard;
  /// The checkpoint is a shard index, and none of its shards is there.
  bool is_only_index = false;
};

/// What a folder has, going by names and by shard indexes. Hidden files do not count.
struct FolderContents {
  /// The candidates are sorted by name, as the other lists are.
  std::vector<Candidate> candidates;
  /// Weights in formats that tensorspan does not read.
  std::vector<std::string> unread;
  std::vector<std::string> subfolders;
  bool has_model_config = false;
  bool has_adapter_config = false;
  bool has_pipeline_config = false;
};

/// `folder` ends with a slash. Throws `Code::File`.
FolderContents list_contents(const FormatTable& formats, const std::string& folder);

/// Whether `path` is a shard index, and none of its shards is there. Downloading every JSON file of a model, but the
/// weights in one format, leaves such indexes.
bool is_index_without_shards(const std::string& path);

/// For the index `file` that lists the `missing` shard, a sentence that names a complete set of shards in its folder,
/// or else empty.
std::string describe_complete_set(const File& file, const std::string& missing);

}  // namespace tensorspan
