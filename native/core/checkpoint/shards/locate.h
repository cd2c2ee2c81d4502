#pragma once

#include "core/checkpoint/format.h"

// Which file a user's path stands for. Loading and saving agree, so that a path loads what was last saved to it.
namespace tensorspan {

/// The file to open for `path`: `path` itself, else its shard index or its first split, or for a folder the checkpoint
/// in it. A missing file is left for opening to report.
std::string locate_source(const FormatTable& formats, const std::string& path);

/// The first file of the newest set of splits that `path` was saved as, or empty if there is none. A set counts while
/// its first file stands, so saving places that file last and removes it first.
std::string find_first_split(const FormatTable& formats, const std::string& path);

/// Where a save goes, and in which format.
struct Destination {
  /// The path that the checkpoint would have as one file.
  std::string path;
  const Format* format = nullptr;
  /// The user named the shard index, so the save must make one.
  bool needs_index = false;
  /// The user named a folder, which may not be there yet.
  bool is_in_named_folder = false;
};

/// Works out the destination without changing any file. Throws `Code::InvalidArgument` when the format cannot be told.
Destination locate_destination(const FormatTable& formats, const std::string& path, const WriteOptions& options);

/// The format that the option `format` names. Throws `Code::InvalidArgument` if there is none.
const Format& format_by_name(const FormatTable& formats, const std::string& name);

/// The format that saving to `path` chooses, or null.
const Format* format_by_extension(const FormatTable& formats, const std::string& path);

}  // namespace tensorspan
