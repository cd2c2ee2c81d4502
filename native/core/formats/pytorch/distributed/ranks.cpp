#include "core/formats/pytorch/distributed/ranks.h"

#include <algorithm>
#include <cerrno>
#include <unordered_map>
#include <unordered_set>

#include "core/file/path.h"
#include "core/formats/pytorch/distributed/file_names.h"
#include "core/os/folder.h"

namespace tensorspan::pytorch::distributed {
namespace {

constexpr uint32_t kMostRanks = uint32_t{1} << 20;

/// No file says how many ranks there were, so the others in a local folder must.
uint32_t highest_rank_beside(const File& file, uint32_t own) {
  const std::string folder = folder_of(file.path());
  if (!file.is_local() || !os::can_list(folder)) return own;
  for (const std::string& name : list_folder(folder)) {
    own = std::max({own, rank_of_metadata(name).value_or(0), rank_of_data_file(name).value_or(0)});
  }
  return own;
}

class RankJoiner {
 public:
  void add(Metadata metadata) {
    if (joined.leaves.empty()) joined.version = std::move(metadata.version);
    for (Leaf& leaf : metadata.leaves) {
      const auto [found, is_new] = positions_.try_emplace(leaf.name, joined.leaves.size());
      if (is_new) {
        for (const Box& box : leaf.boxes) is_new_box(found->second, box);
        joined.leaves.push_back(std::move(leaf));
        continue;
      }
      Leaf& first = joined.leaves[found->second];
      if (leaf.dtype != first.dtype || leaf.shape != first.shape) continue;
      for (size_t at = 0; at < leaf.boxes.size(); ++at) {
        if (!is_new_box(found->second, leaf.boxes[at])) continue;
        first.boxes.push_back(std::move(leaf.boxes[at]));
        first.places.push_back(std::move(leaf.places[at]));
      }
    }
  }

  Metadata joined;

 private:
  bool is_new_box(size_t leaf, const Box& box) {
    return boxes_.insert(std::to_string(leaf) + to_string(box.offsets) + to_string(box.sizes)).second;
  }

  std::unordered_map<std::string, size_t> positions_;
  std::unordered_set<std::string> boxes_;
};

}  // namespace

Metadata read_all_ranks(const File& file, std::vector<std::string>& names) {
  const std::optional<uint32_t> own = rank_of_metadata(name_in_folder(file.path()));
  if (!own) return read_metadata(file);
  RankJoiner joiner;
  joiner.add(read_metadata(file));
  const uint32_t highest = highest_rank_beside(file, *own);
  for (uint32_t rank = 0; rank < kMostRanks; ++rank) {
    if (rank == *own) continue;
    const std::string name = rank_metadata_name(rank);
    FilePtr other;
    try {
      other = file.open_beside(name);
    } catch (const Error& error) {
      if (error.system_error() != ENOENT) throw;
      if (rank > highest) return std::move(joiner.joined);
      file.refuse("each rank has metadata of its own, but ", quote(name), " is missing.");
    }
    joiner.add(read_metadata(*other));
    names.push_back(name);
  }
  file.refuse("it has ", kMostRanks, " ranks or more, which is the limit.");
}

}  // namespace tensorspan::pytorch::distributed
