#include "core/checkpoint/shards/locate.h"

#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "core/checkpoint/shards/shard_index.h"
#include "core/checkpoint/shards/splits.h"
#include "core/file/path.h"

namespace tensorspan {
namespace {

constexpr std::string_view kFolderStem = "model";
constexpr std::string_view kFolderFormat = "safetensors";
/// Count only in a folder that has no other checkpoint, since a trainer also keeps its own state in such files.
constexpr std::string_view kOtherExtensions[] = {".bin", ".pt", ".pth", ".ckpt", ".npz", ".npy"};
constexpr const char* kPyTorchModel = "pytorch_model.bin";
constexpr const char* kPyTorchExtensions[] = {".pth", ".bin"};
constexpr size_t kNamesShown = 8;

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

const Format* find_format(std::string_view Format::* field, const std::string& value) {
  const auto found = std::ranges::find(formats(), lower_case(value), field);
  return found == formats().end() ? nullptr : &*found;
}

std::string list_formats(std::string_view Format::* field) {
  std::string list;
  for (const Format& format : formats()) list += (list.empty() ? "" : ", ") + quote(format.*field);
  return list;
}

std::string as_folder(const std::string& path) { return path.ends_with('/') ? path : path + "/"; }

std::string without_index_suffix(const std::string& path) {
  return path.ends_with(kIndexSuffix) ? path.substr(0, path.size() - kIndexSuffix.size()) : path;
}

/// The single file comes first, as in Transformers. Saving shards over it removes it last.
std::string file_or_index(const std::string& path) {
  const std::string index = path + std::string(kIndexSuffix);
  if (exists(path)) return path;
  if (exists(index)) return index;
  const std::string split = find_first_split(path);
  return split.empty() ? path : split;
}

/// Of model.safetensors, model.zt and so on, the one that was saved last. Empty if there is none.
std::string newest_model(const std::string& folder) {
  std::string newest;
  std::pair<time_t, long> newest_time;
  for (const Format& format : formats()) {
    const std::string path = file_or_index(folder + std::string(kFolderStem) + std::string(format.extension));
    struct stat status{};
    if (lstat(path.c_str(), &status) != 0) continue;
    const std::pair<time_t, long> time(status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    if (!newest.empty() && time < newest_time) continue;
    newest = path;
    newest_time = time;
  }
  return newest;
}

/// zTensor calls a shard `<stem>-<name>.zt`, after the root `<stem>.zt`.
bool is_ztensor_shard(const std::string& name, const std::set<std::string>& names) {
  if (!name.ends_with(".zt")) return false;
  for (size_t dash = name.find('-'); dash != std::string::npos; dash = name.find('-', dash + 1)) {
    if (names.contains(name.substr(0, dash) + ".zt")) return true;
  }
  return false;
}

std::string only_checkpoint(const std::string& path) {
  const std::string folder = as_folder(path);
  std::set<std::string> known;
  std::set<std::string> others;
  std::string shard;
  std::string other_shard;
  for (const std::string& file : list_folder(folder)) {
    const std::string name = without_index_suffix(file);
    const std::string extension = extension_of(name);
    const bool comes_last = std::ranges::count(kOtherExtensions, extension) > 0;
    const bool is_known = !comes_last && find_format(&Format::extension, extension) != nullptr;
    const bool is_other = name != file || comes_last;
    if (file.starts_with('.') || !(is_known || is_other) || is_folder(folder + file)) continue;
    if (whole_name(file).empty()) {
      (is_known ? known : others).insert(name);
    } else if (is_known && has_splits(*find_format(&Format::extension, extension))) {
      if (is_first_shard(file)) known.insert(whole_name(file));
    } else {
      (is_known ? shard : other_shard) = file;
    }
  }
  if (shard.empty() && others.empty()) shard = other_shard;
  if (known.empty() && shard.empty() && others.contains(kPyTorchModel)) return file_or_index(folder + kPyTorchModel);
  if (known.empty() && !shard.empty()) {
    fail(Code::Format, "Cannot read ", path, ": it has the shard ", quote(shard), ", but the index ",
         quote(whole_name(shard) + std::string(kIndexSuffix)), " is missing.");
  }
  std::vector<std::string> names;
  for (const std::string& name : known.empty() ? others : known) {
    if (!is_ztensor_shard(name, known)) names.push_back(name);
  }
  if (names.size() == 1) return file_or_index(folder + names[0]);
  if (names.empty()) fail(Code::Format, "Cannot read ", path, ": it is a folder with no checkpoint in it.");
  std::string list;
  for (size_t at = 0; at < std::min(names.size(), kNamesShown); ++at) list += (at > 0 ? ", " : "") + quote(names[at]);
  fail(Code::Format, "Cannot read ", path, ": it is a folder with ", names.size(), " checkpoints in it (", list,
       names.size() > kNamesShown ? ", ..." : "", "). Give the path of one.");
}

}  // namespace

std::string locate_source(const std::string& path) {
  check_path(path);
  if (!is_folder(path)) return file_or_index(path);
  const std::string model = newest_model(as_folder(path));
  return model.empty() ? only_checkpoint(path) : model;
}

const Format* format_by_extension(const std::string& path) {
  const std::string extension = lower_case(extension_of(path));
  return find_format(&Format::extension, std::ranges::count(kPyTorchExtensions, extension) > 0 ? ".pt" : extension);
}

Destination locate_destination(const std::string& path, const WriteOptions& options) {
  check_path(path);
  Destination destination;
  if (!options.format.empty()) {
    destination.format = find_format(&Format::name, options.format);
    if (destination.format == nullptr) {
      fail(Code::InvalidArgument, "The option format must be one of ", list_formats(&Format::name), "; got ",
           quote(options.format), ".");
    }
  }
  const bool is_new_set = options.max_shard_size && extension_of(path).empty() && !exists(file_or_index(path));
  destination.is_in_named_folder = path.ends_with('/') || is_new_set || is_folder(path);
  if (destination.is_in_named_folder) {
    if (destination.format == nullptr) destination.format = find_format(&Format::name, std::string(kFolderFormat));
    const std::string name = std::string(kFolderStem) + std::string(destination.format->extension);
    destination.path = as_folder(path) + (destination.format->name == "pytorch" ? kPyTorchModel : name);
    return destination;
  }

  destination.path = without_index_suffix(path);
  destination.needs_index = destination.path != path;
  if (destination.format == nullptr) destination.format = format_by_extension(destination.path);
  if (destination.format == nullptr) {
    fail(Code::InvalidArgument, "Cannot save ", path, ": its extension does not tell the format. End it with one of ",
         list_formats(&Format::extension), ", or with \"/\" for a folder, or set the option format.");
  }
  if (destination.needs_index && !has_shard_index(*destination.format)) {
    fail(Code::InvalidArgument, "Cannot save ", path, ": ", destination.format->name, " has no shard index.");
  }
  return destination;
}

}  // namespace tensorspan
