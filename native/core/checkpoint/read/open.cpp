#include "core/checkpoint/read/open.h"

#include <algorithm>
#include <cerrno>

#include "core/checkpoint/read/detect.h"
#include "core/checkpoint/rules.h"
#include "core/checkpoint/shards/locate.h"
#include "core/checkpoint/shards/shard_index.h"
#include "core/file/local_file.h"
#include "core/file/path.h"

namespace tensorspan {
namespace {

/// How often opening starts again because a save has replaced the checkpoint meanwhile.
constexpr int kMostAttempts = 20;

Index with_rules_undone(Index index, const File& file) {
  try {
    undo_rules(index);
  } catch (const Error& error) {
    file.refuse(error.what());
  }
  return index;
}

Index read_file(const FilePtr& file, const Format& format) {
  Index index = format.read(file);
  index.format = &format;
  return with_rules_undone(std::move(index), *file);
}

Index open_shard(const FormatTable& formats, const FilePtr& file) {
  const Format* format = detect_format(formats, file);
  if (format == nullptr) file->refuse("it is JSON, but an index names it as a shard.");
  return read_file(file, *format);
}

/// `format` is null for a shard index.
Index read_whole(const FormatTable& formats, const FilePtr& file, const Format* format) {
  Index index =
      format ? read_file(file, *format) : with_rules_undone(read_shard_index(formats, *file, open_shard), *file);
  // A shard that is opened by itself has no nesting for these.
  index.metadata.take(kOriginsKey);
  return index;
}

}  // namespace

Index open_checkpoint(const FormatTable& formats, const FilePtr& file) {
  Index index = read_whole(formats, file, detect_format(formats, file));
  index.path = file->path();
  return index;
}

Index open_checkpoint(const FormatTable& formats, const std::string& path) {
  int times_missing = 0;
  for (int attempt = 1; attempt <= kMostAttempts; ++attempt) {
    const std::string source = locate_source(formats, path);
    FilePtr file;
    try {
      file = File::open(source);
      const Format* format = detect_format(formats, file);
      Index index = read_whole(formats, file, format);
      // Shards are replaced only after their shard index, so while that file stands they are all from one save. A
      // format with shards of its own lists the tensors of a missing shard as refused.
      const auto is_refused = [](const Entry& entry) { return !entry.refusal.empty(); };
      const bool may_be_mixed =
          format == nullptr || format->has_splits() || std::ranges::any_of(index.entries, is_refused);
      if (may_be_mixed && file->has_been_replaced()) continue;
      index.path = path;
      index.is_folder = is_folder(path);
      index.first_file = file->path();
      index.first_status = static_cast<const LocalFile&>(*file).opened_status();
      return index;
    } catch (const Error& error) {
      const bool may_have_raced =
          file ? file->has_been_replaced() : error.system_error() == ENOENT && ++times_missing < 3;
      if (may_have_raced && attempt < kMostAttempts) continue;
      // A file that is being written looks damaged in many ways.
      if (file) file->check_unchanged();
      throw;
    }
  }
  throw Error(Code::File, "Cannot read " + path + ": it keeps being replaced while its shards are opened.", EAGAIN);
}

}  // namespace tensorspan
