#include "core/formats/pytorch/distributed/safetensors_files.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "core/cpu/parallel.h"
#include "core/file/distant_file.h"
#include "core/formats/pytorch/distributed/excerpt.h"
#include "core/formats/pytorch/distributed/tensor_types.h"
#include "core/formats/safetensors/safetensors.h"
#include "core/value/json.h"

namespace tensorspan::pytorch::distributed {
namespace {

/// The zstd extension leaves a frame of no bytes for each tensor, before the safetensors file, which is not compressed.
constexpr std::string_view kFrameMagic = "\x28\xb5\x2f\xfd";
constexpr std::string_view kEmptyLastBlock("\1\0\0", 3);
constexpr uint64_t kEmptyFrameSize = 9;

struct LeafChunk {
  const Leaf* leaf;
  const Box* box;
  Place* place;
};

bool is_empty_frame(const File& file, uint64_t offset) {
  if (offset > file.size() || file.size() - offset < kEmptyFrameSize) return false;
  const std::string bytes = file.read(offset, kEmptyFrameSize, "a chunk");
  return bytes.starts_with(kFrameMagic) && bytes.ends_with(kEmptyLastBlock);
}

/// The offsets that the header notes for each tensor, as text.
std::unordered_map<std::string, std::string> saved_offsets(const Index& index) {
  std::unordered_map<std::string, std::string> offsets;
  const Value* json = index.metadata.find("DCP_SHARDING_INFO");
  const Value notes = json ? parse_json(json->text) : Value{};
  for (size_t at = 0; notes.is(Value::Kind::Dict) && at < notes.children.size(); at += 2) {
    const Value* list = notes.children[at + 1].find("saved_offsets");
    if (list == nullptr) continue;
    Dims dims;
    for (const Value& offset : list->children) dims.push_back(offset.integer);
    offsets.emplace(notes.children[at].text, to_string(dims));
  }
  return offsets;
}

void place_in_file(const FilePtr& root, const std::string& name, std::span<const LeafChunk> chunks) {
  uint64_t start = 0;
  for (const LeafChunk& chunk : chunks) start = std::max(start, chunk.place->offset);
  const FilePtr file = ChunkFile(root, name, start, true).open();
  while (chunks[0].place->is_zstd && is_empty_frame(*file, start)) start += kEmptyFrameSize;
  const Index index = safetensors::read(std::make_shared<Excerpt>(file, start, file->size() - start));
  std::unordered_map<std::string_view, const Entry*> entries;
  for (const Entry& entry : index.entries) entries.emplace(entry.name, &entry);
  std::unordered_map<std::string, std::string> offsets;
  try {
    offsets = saved_offsets(index);
  } catch (const Error& error) {
    file->refuse("in its note of where its chunks belong, ", error.what());
  }
  for (const auto& [leaf, box, place] : chunks) {
    const TensorType type = *find_tensor_type(leaf->dtype);
    const auto entry = entries.find(leaf->name);
    const auto noted = offsets.find(leaf->name);
    if (entry == entries.end() || entry->second->dtype != type.name ||
        entry->second->shape != type.unpack(box->sizes) ||
        (noted != offsets.end() && noted->second != to_string(box->offsets))) {
      file->refuse_tensor(leaf->name, "the file lacks its chunk of ", to_string(box->sizes), " at ",
                          to_string(box->offsets), ". It may be swapped with another, or from another save.");
    }
    place->offset = start + entry->second->parts[0].offset;
    place->is_zstd = false;
  }
}

}  // namespace

bool place_in_safetensors(const FilePtr& root, std::span<Leaf> leaves) {
  std::map<std::string, std::vector<LeafChunk>> by_file;
  for (Leaf& leaf : leaves) {
    for (size_t at = 0; at < leaf.boxes.size(); ++at) {
      Place& place = *leaf.places[at];
      // An archive is longer than its elements, unless it is compressed.
      if (place.size != find_tensor_type(leaf.dtype)->size_of(leaf.boxes[at])) return false;
      by_file[place.file].push_back({&leaf, &leaf.boxes[at], &place});
    }
  }
  if (by_file.empty()) return false;
  const std::vector<std::pair<std::string, std::vector<LeafChunk>>> files(by_file.begin(), by_file.end());
  if (const Place& first = *files[0].second[0].place; first.is_zstd) {
    if (!is_empty_frame(*ChunkFile(root, first.file, first.offset, true).open(), first.offset)) return false;
  }
  const auto place = [&](size_t at) { place_in_file(root, files[at].first, files[at].second); };
  parallel_for(files.size(), place, most_opened_at_once(*root));
  return true;
}

}  // namespace tensorspan::pytorch::distributed
