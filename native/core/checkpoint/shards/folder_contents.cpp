#include "core/checkpoint/shards/folder_contents.h"

#include <algorithm>
#include <map>

#include "core/checkpoint/shards/file_roles.h"
#include "core/checkpoint/shards/shard_index.h"
#include "core/file/path.h"
#include "core/os/folder.h"

namespace tensorspan {
namespace {

/// The format that a file in a folder may have, going by its name, or null.
const Format* format_of_listed(const FormatTable& formats, std::string_view name) {
  // Many trainers call a file that is no tar archive "checkpoint.pth.tar".
  if (name.ends_with(".tar")) name.remove_suffix(extension_of(name).size());
  const std::string extension = lower_case(extension_of(name));
  const auto found = std::ranges::find_if(formats.rows, [&](const Format* format) {
    const FileNames& files = format->files;
    return files.extension == extension || std::ranges::count(files.other_extensions, extension) > 0 ||
           std::ranges::count(files.read_only_extensions, extension) > 0;
  });
  return found == formats.rows.end() ? nullptr : *found;
}

bool is_own_shard(const Candidate& candidate, const std::set<std::string>& names) {
  const OwnShards* shards = candidate.format ? std::get_if<OwnShards>(&candidate.format->shards) : nullptr;
  return shards != nullptr && shards->is_shard(candidate.name, names);
}

}  // namespace

FolderContents list_contents(const FormatTable& formats, const std::string& folder) {
  FolderContents contents;
  std::map<std::string, Candidate> found;
  std::vector<std::pair<std::string, const Format*>> files;
  std::set<std::string> listed;
  for (const std::string& file : list_folder(folder)) {
    if (file.starts_with('.')) continue;
    contents.has_model_config |= is_model_config(file);
    contents.has_adapter_config |= is_adapter_config(file);
    contents.has_pipeline_config |= is_pipeline_config(file);
    if (!unread_format_of(file).empty()) {
      contents.unread.push_back(file);
    } else if (is_folder(folder + file)) {
      contents.subfolders.push_back(file);
    } else if (const std::string name = indexed_name(file); !name.empty()) {
      const Format* format = format_of_listed(formats, name);
      const std::set<std::string> shards = shards_listed_in(folder + file);
      if (format == nullptr && shards.empty()) continue;
      const bool has_none = !shards.empty() && std::ranges::none_of(shards, [&](const std::string& shard) {
        return exists(folder + shard);
      });
      found.try_emplace(name, Candidate{name, format, {}, true}).first->second.is_only_index &= has_none;
      listed.insert(shards.begin(), shards.end());
    } else if (const Format* format = format_of_listed(formats, file)) {
      files.emplace_back(file, format);
    }
  }
  for (const auto& [file, format] : files) {
    if (listed.contains(file)) continue;
    const bool is_data = std::holds_alternative<FolderShards>(format->shards);
    const std::string set = is_data ? std::string(format->files.in_folder) : set_name(file);
    const std::string& name = set.empty() ? file : set;
    Candidate& candidate = found.try_emplace(name, Candidate{name, format, file, false}).first->second;
    candidate.is_only_index = false;
    if (set.empty() || (format->has_splits() && is_first_shard(file))) candidate.unlisted_shard.clear();
  }
  std::set<std::string> names;
  for (const auto& [name, candidate] : found) names.insert(name);
  for (auto& [name, candidate] : found) {
    if (!is_own_shard(candidate, names)) contents.candidates.push_back(std::move(candidate));
  }
  return contents;
}

bool is_index_without_shards(const std::string& path) {
  const std::string name = indexed_name(name_in_folder(path));
  const std::string folder = folder_of(path);
  if (name.empty() || !os::can_list(folder)) return false;
  // The names mostly spare reading the index.
  if (std::ranges::any_of(list_folder(folder), [&](const std::string& file) { return set_name(file) == name; }))
    return false;
  const std::set<std::string> shards = shards_listed_in(path);
  return !shards.empty() &&
         std::ranges::none_of(shards, [&](const std::string& shard) { return exists(folder + shard); });
}

std::string describe_complete_set(const File& file, const std::string& missing) {
  const std::string folder = folder_of(file.path());
  if (!file.is_local() || !os::can_list(folder)) return {};
  std::map<std::tuple<bool, std::string, size_t, std::string>, std::map<size_t, std::string>> sets;
  for (const std::string& name : list_folder(folder)) {
    const std::optional<ShardNumber> shard = shard_number(name);
    if (!shard || shard->number == 0 || shard->number > shard->count) continue;
    // A set with the missing shard's name comes first.
    sets[{set_name(name) != set_name(missing), set_name(name), shard->count, shard_tag(name)}][shard->number] = name;
  }
  for (const auto& [key, shards] : sets) {
    if (shards.size() != std::get<size_t>(key)) continue;
    // The index of another model, or of a variant, says nothing about this one.
    const auto is_there = [&](const std::string& index) { return exists(folder + index); };
    if (std::get<bool>(key) && std::ranges::any_of(index_names(std::get<1>(key)), is_there)) {
      return "Try downloading it again, or load " + quote(std::get<1>(key)) + ", whose shards are all there.";
    }
    const std::string last = shards.size() > 1 ? " to " + quote(shards.rbegin()->second) : "";
    return "The index may be stale: the folder has the complete set " + quote(shards.begin()->second) + last +
           ". Fetch that set's index.";
  }
  return {};
}

}  // namespace tensorspan
