#include "core/checkpoint/shards/folder_choice.h"

#include <algorithm>
#include <map>

#include "core/checkpoint/shards/file_roles.h"
#include "core/checkpoint/shards/folder_contents.h"
#include "core/checkpoint/shards/shard_names.h"
#include "core/os/folder.h"

namespace tensorspan {
namespace {

constexpr size_t kNamesShown = 8;
/// A message looks into no more subfolders than this.
constexpr size_t kSubfoldersSearched = 64;

std::string list_of_names(std::span<const std::string> names) {
  std::string list;
  for (size_t at = 0; at < std::min(names.size(), kNamesShown); ++at) list += (at > 0 ? ", " : "") + quote(names[at]);
  return "(" + list + (names.size() > kNamesShown ? ", ...)" : ")");
}

bool is_complete(const Candidate& candidate) { return !candidate.is_only_index && candidate.unlisted_shard.empty(); }

/// Of one model's copies, that of the lowest rank is loaded. Only the formats that hubs publish copies in have a rank,
/// since a file of another format may be a quantized export.
std::optional<std::tuple<bool, bool, bool>> rank_as_copy(const FormatTable& formats, const Candidate& candidate) {
  const bool is_usual_format = candidate.format == &formats.usual;
  if (!is_usual_format &&
      !(candidate.format && candidate.format->files.comes_last && candidate.format->indexed_shards()))
    return {};
  return std::tuple(!is_complete(candidate), !WeightsName(candidate.name).variant.empty(), !is_usual_format);
}

/// Keeps one of the copies of each model: in several formats, as variants, or with files missing.
std::vector<Candidate> without_copies(const FormatTable& formats, std::vector<Candidate> candidates) {
  // Under another than a usual stem, what follows a dot may be anything, as in "llama-3.1.pt".
  const auto model_of = [](const Candidate& candidate) {
    const WeightsName name(candidate.name);
    return name.is_usual() ? name.stem : name.stem + "." + name.variant;
  };
  std::map<std::string, std::tuple<bool, bool, bool>> best;
  for (const Candidate& candidate : candidates) {
    const auto rank = rank_as_copy(formats, candidate);
    if (!rank) continue;
    auto& lowest = best.try_emplace(model_of(candidate), *rank).first->second;
    lowest = std::min(lowest, *rank);
  }
  std::erase_if(candidates, [&](const Candidate& candidate) {
    const auto rank = rank_as_copy(formats, candidate);
    return rank && *rank != best.at(model_of(candidate));
  });
  return candidates;
}

/// Whether libraries would take the candidate for the folder's model, whatever else is there.
bool has_usual_name(const FormatTable& formats, const Candidate& candidate) {
  const WeightsName name(candidate.name);
  const bool is_hubs = candidate.format == &formats.usual || candidate.name.find("pytorch_model") != std::string::npos;
  return name.is_usual() && is_hubs && !candidate.is_only_index;
}

std::optional<Candidate> find_weights(const FormatTable& formats, const FolderContents& contents) {
  std::vector<Candidate> weights = contents.candidates;
  std::erase_if(weights, [](const Candidate& each) {
    return is_side_file(each.name) || (each.format && each.format->is_bare_array());
  });
  weights = without_copies(formats, std::move(weights));
  std::vector<Candidate> usual;
  std::ranges::copy_if(weights, std::back_inserter(usual),
                       [&](const auto& each) { return has_usual_name(formats, each); });
  if (usual.empty() && contents.has_adapter_config) {
    std::ranges::copy_if(weights, std::back_inserter(usual), [&](const Candidate& each) {
      return WeightsName(each.name).stem == "adapter_model" && rank_as_copy(formats, each);
    });
  }
  if (usual.size() == 1) return usual[0];

  if (weights.size() != 1 || contents.has_pipeline_config) return {};
  const auto is_export = [&](const std::string& name) {
    return WeightsName(name).stem == WeightsName(weights[0].name).stem;
  };
  if (!contents.unread.empty() && std::ranges::none_of(contents.unread, is_export)) return {};
  return weights[0];
}

std::vector<std::string> subfolders_with_checkpoints(const FormatTable& formats, const std::string& folder,
                                                     std::span<const std::string> subfolders) {
  std::vector<std::string> names;
  for (const std::string& name : subfolders.first(std::min(subfolders.size(), kSubfoldersSearched))) {
    if (!os::can_list(folder + name + "/")) continue;
    const FolderContents contents = list_contents(formats, folder + name + "/");
    if (!contents.candidates.empty() || !contents.unread.empty()) names.push_back(name + "/");
  }
  return names;
}

[[noreturn]] void refuse_folder(const std::string& path, const FolderContents& contents,
                                std::span<const std::string> subfolders) {
  std::vector<std::string> names;
  for (const Candidate& candidate : contents.candidates) names.push_back(candidate.name);
  std::string message = "Cannot read " + path + ": it is a folder with ";
  if (names.empty()) {
    message += contents.unread.empty() ? "no checkpoint in it." : "no checkpoint in it that tensorspan reads.";
  } else {
    message += std::to_string(names.size()) + (names.size() == 1 ? " checkpoint" : " checkpoints") + " in it " +
               list_of_names(names) + ", and " + (names.size() == 1 ? "it is not" : "none is") +
               " clearly the model's weights.";
  }
  for (size_t at = 0; at < std::min(contents.unread.size(), kNamesShown); ++at) {
    const std::string& name = contents.unread[at];
    message += (at == 0 ? " It has " : ", ") + quote(name) + " (" + std::string(unread_format_of(name)) + ")";
  }
  if (!contents.unread.empty()) message += ", which tensorspan does not read.";
  if (!subfolders.empty()) message += " Its subfolders have checkpoints " + list_of_names(subfolders) + ".";
  fail(Code::Format, message, names.empty() && subfolders.empty() ? "" : " Give the path of one.");
}

/// These files record neither how many ranks there were nor any whole shape, so joining them would pass a folder that
/// lacks its last ranks for a smaller model.
void refuse_rank_shards(const std::string& path, const FolderContents& contents) {
  for (const Candidate& candidate : contents.candidates) {
    if (!is_rank_shard(candidate.unlisted_shard)) continue;
    fail(Code::Format, "Cannot read ", path, ": it has each rank's pieces of tensors, as in ",
         quote(candidate.unlisted_shard), ", and nothing says whether all are there. Join them with PyTorch's ",
         "consolidate_safetensors_files, or save with enable_consolidation=True.");
  }
}

}  // namespace

std::string choose_weights(const FormatTable& formats, const std::string& path) {
  const std::string folder = path.ends_with('/') ? path : path + "/";
  const FolderContents contents = list_contents(formats, folder);
  std::optional<Candidate> chosen = find_weights(formats, contents);
  if (!chosen || !chosen->unlisted_shard.empty()) refuse_rank_shards(path, contents);
  if (!chosen) {
    const std::vector<std::string> subfolders = subfolders_with_checkpoints(formats, folder, contents.subfolders);
    const bool is_alone = contents.candidates.size() == 1 && contents.unread.empty() && subfolders.empty();
    // A model's folder whose weights are missing, or in no known form, is not taken for the side file that is left.
    const bool may_have_more = contents.has_model_config || !contents.subfolders.empty();
    if (!is_alone || (may_have_more && is_side_file(contents.candidates[0].name))) {
      refuse_folder(path, contents, subfolders);
    }
    chosen = contents.candidates[0];
  }
  if (chosen->unlisted_shard.empty()) return chosen->name;
  const std::string start = "Cannot read " + path + ": it has the shard " + quote(chosen->unlisted_shard) + ", but ";
  if (std::holds_alternative<FolderShards>(chosen->format->shards)) {
    fail(Code::Format, start, "the file ", quote(chosen->name),
         " is missing. The save may not have finished, or a copy ", "may have left out hidden files.");
  }
  if (chosen->format->has_splits()) fail(Code::Format, start, "the first of that set is missing.");
  fail(Code::Format, start, "the index ", quote(chosen->name + std::string(kIndexSuffix)), " is missing.");
}

}  // namespace tensorspan
