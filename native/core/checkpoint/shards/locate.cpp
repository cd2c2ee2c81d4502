#include "core/checkpoint/shards/locate.h"

#include <algorithm>

#include "core/checkpoint/shards/file_roles.h"
#include "core/checkpoint/shards/folder_choice.h"
#include "core/checkpoint/shards/folder_contents.h"
#include "core/checkpoint/shards/shard_names.h"
#include "core/file/path.h"
#include "core/os/file_status.h"
#include "core/os/folder.h"

namespace tensorspan {
namespace {

constexpr std::string_view kFolderStem = "model";

template <typename Matches>
const Format* find_format(const FormatTable& formats, Matches&& matches) {
  const auto found = std::ranges::find_if(formats.rows, [&](const Format* format) { return matches(*format); });
  return found == formats.rows.end() ? nullptr : *found;
}

template <typename Field>
std::string list_written_formats(const FormatTable& formats, Field&& field) {
  std::string list;
  for (const Format* format : formats.rows) {
    if (format->is_written) list += (list.empty() ? "" : ", ") + quote(field(*format));
  }
  return list;
}

std::string as_folder(const std::string& path) { return path.ends_with('/') ? path : path + "/"; }

/// The single file comes before its shards, as in Transformers. Saving shards over that file removes it last.
std::string file_or_index(const FormatTable& formats, const std::string& path) {
  if (exists(path)) return path;
  for (const std::string& index : index_names(name_in_folder(path))) {
    if (exists(folder_of(path) + index)) return folder_of(path) + index;
  }
  const std::string split = find_first_split(formats, path);
  return split.empty() ? path : split;
}

/// The one of `paths` that was written last, or empty if none exists.
std::string newest_of(std::span<const std::string> paths) {
  std::string newest;
  os::FileTime newest_time = os::FileTime::min();
  for (const std::string& path : paths) {
    const std::optional<os::FileStatus> status = os::status_of_entry(path);
    if (!status || status->modified < newest_time) continue;
    newest = path;
    newest_time = status->modified;
  }
  return newest;
}

/// Of the checkpoints that saving to `folder` makes, in any format, the one that was saved last, or empty if there is
/// none.
std::string newest_saved(const FormatTable& formats, const std::string& folder) {
  const auto find = [&](std::string_view name) {
    const std::string path = file_or_index(formats, folder + std::string(name));
    return exists(path) && !is_index_without_shards(path) ? path : "";
  };
  const bool has_usual = !find(formats.usual.files.in_folder).empty();
  std::vector<std::string> paths;
  for (const Format* format : formats.rows) {
    if (const FolderShards* shards = std::get_if<FolderShards>(&format->shards)) {
      paths.push_back(shards->find_root(folder));
      continue;
    }
    const std::string model = std::string(kFolderStem).append(format->files.extension);
    // A hub's folder may have its model in two formats, whose times say only which was downloaded last.
    if (format->files.in_folder != model && !has_usual) paths.push_back(find(format->files.in_folder));
    paths.push_back(find(model));
  }
  return newest_of(paths);
}

/// Only the content tells a split from the first shard of a set whose shard index is missing, and such a shard must not
/// pass for the whole checkpoint.
bool is_split(const FormatTable& formats, const std::string& path) try {
  const FilePtr file = File::open(path);
  const std::string start = file->read(0, std::min(file->size(), kDetectedSize), "its start");
  return find_format(formats, [&](const Format& format) { return format.has_splits() && format.detect(file, start); });
} catch (const Error&) {
  return false;
}

}  // namespace

std::string locate_source(const FormatTable& formats, const std::string& path) {
  check_path(path);
  if (!is_folder(path)) return file_or_index(formats, path);
  const std::string saved = newest_saved(formats, as_folder(path));
  return saved.empty() ? file_or_index(formats, as_folder(path) + choose_weights(formats, path)) : saved;
}

std::string find_first_split(const FormatTable& formats, const std::string& path) {
  const std::string folder = folder_of(path);
  const std::string name = name_in_folder(path);
  if (!os::can_list(folder)) return {};
  std::vector<std::string> splits;
  for (const std::string& file : list_folder(folder)) {
    if (whole_name(file) == name && is_first_shard(file) && is_split(formats, folder + file))
      splits.push_back(folder + file);
  }
  return newest_of(splits);
}

const Format* format_by_extension(const FormatTable& formats, const std::string& path) {
  const std::string extension = lower_case(extension_of(path));
  return find_format(formats, [&](const Format& format) {
    return format.files.extension == extension || std::ranges::count(format.files.other_extensions, extension) > 0;
  });
}

const Format& format_by_name(const FormatTable& formats, const std::string& name) {
  const Format* named = find_format(formats, [&](const Format& format) { return format.name == lower_case(name); });
  if (named != nullptr) return *named;
  fail(Code::InvalidArgument, "The option format must be one of ",
       list_written_formats(formats, [](const Format& format) { return format.name; }), "; got ", quote(name), ".");
}

Destination locate_destination(const FormatTable& formats, const std::string& path, const WriteOptions& options) {
  check_path(path);
  Destination destination;
  if (!options.format.empty()) destination.format = &format_by_name(formats, options.format);
  const bool is_new_set = options.max_shard_size && extension_of(path).empty() && !exists(file_or_index(formats, path));
  destination.is_in_named_folder = path.ends_with('/') || is_new_set || is_folder(path);
  if (destination.is_in_named_folder) {
    if (destination.format == nullptr) destination.format = &formats.usual;
    destination.path = as_folder(path) + std::string(destination.format->files.in_folder);
    return destination;
  }

  const std::string indexed = indexed_name(name_in_folder(path));
  destination.path = indexed.empty() ? path : folder_of(path) + indexed;
  destination.needs_index = destination.path != path;
  if (destination.format == nullptr) destination.format = format_by_extension(formats, destination.path);
  if (destination.format == nullptr) {
    fail(Code::InvalidArgument, "Cannot save ", path, ": its extension does not tell the format. End it with one of ",
         list_written_formats(formats, [](const Format& format) { return format.files.extension; }),
         ", or with \"/\" for a folder, or set the option format.");
  }
  if (destination.needs_index && !destination.format->indexed_shards()) {
    fail(Code::InvalidArgument, "Cannot save ", path, ": ", destination.format->name, " has no shard index.");
  }
  return destination;
}

}  // namespace tensorspan
