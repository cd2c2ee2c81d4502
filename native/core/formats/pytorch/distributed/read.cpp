#include "core/formats/pytorch/distributed/read.h"

#include <algorithm>

#include "core/checkpoint/rules.h"
#include "core/checkpoint/structure.h"
#include "core/codec/zstd.h"
#include "core/file/path.h"
#include "core/formats/pytorch/distributed/file_names.h"
#include "core/formats/pytorch/distributed/ranks.h"
#include "core/formats/pytorch/distributed/safetensors_files.h"
#include "core/formats/pytorch/distributed/tensor_types.h"
#include "core/formats/pytorch/distributed/unflatten.h"
#include "core/formats/pytorch/distributed/values.h"
#include "core/formats/pytorch/distributed/wrapping.h"
#include "core/os/folder.h"

namespace tensorspan::pytorch::distributed {
namespace {

std::optional<TensorType> readable_type(const Leaf& leaf) {
  const std::optional<TensorType> type = find_tensor_type(leaf.dtype);
  return type && (type->packed == 1 || !leaf.shape.empty()) ? type : std::nullopt;
}

/// Throws a message fragment. A tensor of an unknown dtype is left with no chunks.
void check_leaf(Leaf& leaf) {
  if (!leaf.is_tensor) {
    if (!leaf.places[0]) fail(Code::Format, "the metadata does not say where it lies.");
    return;
  }
  const std::optional<TensorType> type = readable_type(leaf);
  element_count(leaf.shape, type ? type->unit : DType::UInt8);
  if (!type) {
    leaf.boxes.clear();
    leaf.places.clear();
    return;
  }
  element_count(type->unpack(leaf.shape), type->unit);
  check_tiling(leaf.shape, leaf.boxes);
  for (size_t at = 0; at < leaf.boxes.size(); ++at) {
    const Box& box = leaf.boxes[at];
    const std::optional<Place>& place = leaf.places[at];
    if (!place) fail(Code::Format, "the metadata does not say where its chunk at ", to_string(box.offsets), " lies.");
    if (type->size_of(box) <= (place->is_zstd ? zstd::decoded_bound(place->size) : place->size)) continue;
    fail(Code::Format, "its chunk at ", to_string(box.offsets), " needs ", type->size_of(box), " bytes, but has ",
         place->size, ".");
  }
}

Entry entry_of(Leaf& leaf, const FilePtr& root, const DataFiles& files, bool is_bare) {
  Entry entry;
  const std::optional<TensorType> type = readable_type(leaf);
  if (!type) {
    entry.dtype = leaf.dtype;
    entry.shape = leaf.shape;
    entry.refusal = "its dtype is torch." + leaf.dtype + ", which tensorspan does not join.";
    return entry;
  }
  entry.dtype = type->name;
  entry.shape = type->unpack(leaf.shape);
  StoredPart& part = entry.parts.emplace_back();
  part.dtype = type->unit;
  part.shape = type->packed == 1 ? leaf.shape : Dims{element_count(leaf.shape, type->unit)};
  part.file = root;
  part.encoding = "chunks";

  const auto chunks = std::make_shared<Chunks>();
  chunks->shape = leaf.shape;
  for (size_t at = 0; at < leaf.boxes.size(); ++at) {
    const Place& place = *leaf.places[at];
    chunks->list.push_back({std::move(leaf.boxes[at]), files.at(place.file), place.offset, place.size, place.is_zstd});
    part.stored_size += place.size;
    if (place.is_zstd) part.encoding = "chunks+zstd";
  }
  chunks->lacks_checksum = is_bare || chunks->list.empty();
  if (!is_bare) {
    chunks->read_head = [type = *type](const Chunk& chunk, std::string_view head) {
      return read_wrapping(head, type.name, type.unpack(chunk.box.sizes));
    };
  }
  part.chunks = chunks;
  return entry;
}

/// A data file that has only empty chunks is never read, and the metadata may not name it, but it is the checkpoint's.
void add_unread_files(const File& root, const DataFiles& files, std::vector<std::string>& names) {
  const std::string folder = folder_of(root.path());
  if (!root.is_local() || !os::can_list(folder)) return;
  for (const std::string& name : list_folder(folder)) {
    if (rank_of_data_file(name) && !files.contains(name)) names.push_back(name);
  }
}

/// Names the entries, and puts them in the order in which the structure has them.
void name_entries(Index& index) {
  Naming naming = name_items(*index.structure, index.entries.size());
  std::vector<Entry> entries;
  std::vector<size_t> moved_to(index.entries.size());
  for (const size_t position : naming.order) {
    moved_to[position] = entries.size();
    entries.emplace_back(std::move(index.entries[position])).name = std::move(naming.names[position]);
  }
  for_each_position(*index.structure, [&](int64_t& position) {
    position = static_cast<int64_t>(moved_to[static_cast<size_t>(position)]);
  });
  index.entries = std::move(entries);
}

}  // namespace

Index read_checkpoint(const FilePtr& file) {
  Index index;
  index.further_files.push_back(name_in_folder(file->path()));
  Metadata metadata = read_all_ranks(*file, index.further_files);
  index.version = std::move(metadata.version);
  std::vector<Leaf>& leaves = metadata.leaves;
  for (Leaf& leaf : leaves) {
    try {
      check_leaf(leaf);
    } catch (const Error& error) {
      file->refuse_tensor(leaf.name, error.what());
    }
  }
  const bool is_bare = place_in_safetensors(file, leaves);
  const DataFiles files = list_data_files(file, leaves);
  for (const auto& [name, data] : files) index.further_files.push_back(name);
  add_unread_files(*file, files, index.further_files);

  std::vector<Value> values = read_values(leaves, files, index.entries);
  for (size_t at = 0; at < leaves.size(); ++at) {
    if (!leaves[at].is_tensor) continue;
    values[at] = Value::from_item(index.entries.size());
    index.entries.push_back(entry_of(leaves[at], file, files, is_bare));
  }
  try {
    index.structure = unflatten(leaves, std::move(values));
  } catch (const Error& error) {
    file->refuse(error.what());
  }
  name_entries(index);
  return index;
}

}  // namespace tensorspan::pytorch::distributed
