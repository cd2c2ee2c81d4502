#include "core/checkpoint/shards/locate.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "core/checkpoint/shards/shard_names.h"
#include "core/file/path.h"
#include "core/os/file_status.h"
#include "core/os/folder.h"

namespace tensorspan {
namespace {

constexpr std::string_view kFolderStem = "model";
constexpr size_t kNamesShown = 8;

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

template <typename Matches>
const Format* find_format(const FormatTable& formats, Matches&& matches) {
  const auto found = std::ranges::find_if(formats.rows, [&](const Format* format) { return matches(*format); });
  return found == formats.rows.end() ? nullptr : *found;
}

/// The format that a file in a folder may have, going by its name, or null.
const Format* format_of_listed(const FormatTable& formats, const std::string& name) {
  if (const Format* format = format_by_extension(formats, name)) return format;
  const std::string extension = lower_case(extension_of(name));
  return find_format(formats, [&](const Format& format) {
    return std::ranges::count(format.files.read_only_extensions, extension) > 0;
  });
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

std::string without_index_suffix(const std::string& path) {
  return path.ends_with(kIndexSuffix) ? path.substr(0, path.size() - kIndexSuffix.size()) : path;
}

/// The single file comes before its shards, as in Transformers. Saving shards over that file removes it last.
std::string file_or_index(const FormatTable& formats, const std::string& path) {
  const std::string index = path + std::string(kIndexSuffix);
  if (exists(path)) return path;
  if (exists(index)) return index;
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

/// The checkpoint named "model", in any format, that was saved last to `folder`, or empty if there is none.
std::string newest_model(const FormatTable& formats, const std::string& folder) {
  std::vector<std::string> paths;
  for (const Format* format : formats.rows) {
    paths.push_back(file_or_index(formats, folder + std::string(kFolderStem) + std::string(format->files.extension)));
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

bool is_own_shard(const FormatTable& formats, const std::string& name, const std::set<std::string>& checkpoints) {
  return find_format(formats, [&](const Format& format) {
    const OwnShards* shards = std::get_if<OwnShards>(&format.shards);
    return shards != nullptr && shards->is_shard(name, checkpoints);
  });
}

std::string only_checkpoint(const FormatTable& formats, const std::string& path) {
  const std::string folder = as_folder(path);
  std::set<std::string> known;
  std::set<std::string> others;
  std::string shard;
  std::string other_shard;
  for (const std::string& file : list_folder(folder)) {
    const std::string name = without_index_suffix(file);
    const Format* format = format_of_listed(formats, name);
    const bool comes_last = format != nullptr && format->files.comes_last;
    const bool is_known = format != nullptr && !comes_last;
    const bool is_other = name != file || comes_last;
    if (file.starts_with('.') || !(is_known || is_other) || is_folder(folder + file)) continue;
    if (whole_name(file).empty()) {
      (is_known ? known : others).insert(name);
    } else if (is_known && format->has_splits()) {
      if (is_first_shard(file)) known.insert(whole_name(file));
    } else {
      (is_known ? shard : other_shard) = file;
    }
  }
  if (shard.empty() && others.empty()) shard = other_shard;
  for (const Format* format : formats.rows) {
    const std::string usual(format->files.in_folder);
    if (known.empty() && shard.empty() && others.contains(usual)) return file_or_index(formats, folder + usual);
  }
  if (known.empty() && !shard.empty()) {
    fail(Code::Format, "Cannot read ", path, ": it has the shard ", quote(shard), ", but the index ",
         quote(whole_name(shard) + std::string(kIndexSuffix)), " is missing.");
  }
  std::vector<std::string> names;
  for (const std::string& name : known.empty() ? others : known) {
    if (!is_own_shard(formats, name, known)) names.push_back(name);
  }
  if (names.size() == 1) return file_or_index(formats, folder + names[0]);
  if (names.empty()) fail(Code::Format, "Cannot read ", path, ": it is a folder with no checkpoint in it.");
  std::string list;
  for (size_t at = 0; at < std::min(names.size(), kNamesShown); ++at) list += (at > 0 ? ", " : "") + quote(names[at]);
  fail(Code::Format, "Cannot read ", path, ": it is a folder with ", names.size(), " checkpoints in it (", list,
       names.size() > kNamesShown ? ", ..." : "", "). Give the path of one.");
}

}  // namespace

std::string locate_source(const FormatTable& formats, const std::string& path) {
  check_path(path);
  if (!is_folder(path)) return file_or_index(formats, path);
  const std::string model = newest_model(formats, as_folder(path));
  return model.empty() ? only_checkpoint(formats, path) : model;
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

Destination locate_destination(const FormatTable& formats, const std::string& path, const WriteOptions& options) {
  check_path(path);
  Destination destination;
  if (!options.format.empty()) {
    destination.format =
        find_format(formats, [&](const Format& format) { return format.name == lower_case(options.format); });
    if (destination.format == nullptr) {
      fail(Code::InvalidArgument, "The option format must be one of ",
           list_written_formats(formats, [](const Format& format) { return format.name; }), "; got ",
           quote(options.format), ".");
    }
  }
  const bool is_new_set = options.max_shard_size && extension_of(path).empty() && !exists(file_or_index(formats, path));
  destination.is_in_named_folder = path.ends_with('/') || is_new_set || is_folder(path);
  if (destination.is_in_named_folder) {
    if (destination.format == nullptr) destination.format = &formats.usual;
    destination.path = as_folder(path) + std::string(destination.format->files.in_folder);
    return destination;
  }

  destination.path = without_index_suffix(path);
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
