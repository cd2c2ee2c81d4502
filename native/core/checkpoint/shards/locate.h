#pragma once

#include "core/checkpoint/format.h"

/// Which file a user's path stands for. The two functions agree, so that a path loads what was last saved to it.
namespace tensorspan {

/// `path` itself; else its shard index; or for a folder, the checkpoint in it. A file that is missing is left for
/// opening to report.
std::string locate_source(const std::string& path);

struct Destination {
  /// What the checkpoint is called as one file.
  std::string path;
  const Format* format = nullptr;
  /// The user named the index, so there must be one.
  bool needs_index = false;
  /// The user named a folder, which may not be there yet.
  bool is_in_named_folder = false;
};

/// Changes nothing. Throws `Code::InvalidArgument` when the format cannot be told.
Destination locate_destination(const std::string& path, const WriteOptions& options);

/// The format that saving to `path` chooses, or null.
const Format* format_by_extension(const std::string& path);

}  // namespace tensorspan
