#include "core/formats/pytorch/distributed/data_files.h"

#include <algorithm>

namespace tensorspan::pytorch::distributed {
namespace {

/// So many files keep a descriptor, and stay readable when the folder is deleted.
constexpr size_t kMostKeptOpen = 128;

}  // namespace

DataFiles list_data_files(const FilePtr& root, std::span<const Leaf> leaves) {
  std::map<std::string_view, std::vector<std::pair<const Place*, const Leaf*>>> by_file;
  for (const Leaf& leaf : leaves) {
    for (const std::optional<Place>& place : leaf.places) by_file[place->file].emplace_back(&*place, &leaf);
  }
  DataFiles files;
  for (auto& [name, places] : by_file) {
    std::ranges::stable_sort(places, {}, [](const auto& pair) { return pair.first->offset; });
    uint64_t end = 0;
    for (size_t at = 0; at < places.size(); ++at) {
      const auto [place, leaf] = places[at];
      if (place->offset < end) {
        root->refuse_tensor(leaf->name, "its data in ", quote(name), " overlaps that of ",
                            quote(places[at - 1].second->name), ".");
      }
      end = place->offset + place->size;
    }
    files.emplace(name, std::make_shared<ChunkFile>(root, std::string(name), end, files.size() < kMostKeptOpen));
  }
  return files;
}

}  // namespace tensorspan::pytorch::distributed
