#include "core/formats/pytorch/distributed/values.h"

#include <algorithm>
#include <tuple>
#include <unordered_set>

#include "core/checkpoint/format.h"
#include "core/checkpoint/rules.h"
#include "core/codec/zstd.h"
#include "core/file/window.h"
#include "core/formats/pytorch/distributed/excerpt.h"
#include "core/formats/pytorch/format.h"
#include "core/value/references.h"

namespace tensorspan::pytorch::distributed {
namespace {

/// A value of up to this size is read at once. Of a larger one only the pickle is read, and not the tensors.
constexpr uint64_t kLargestReadWhole = uint64_t{256} << 10;
/// All the values together may take a base and so much for each stored byte in memory, up to a limit.
constexpr uint64_t kBaseValueBudget = uint64_t{128} << 20;
constexpr uint64_t kValueBudgetPerByte = 128;
constexpr uint64_t kMaxValueBudget = uint64_t{4} << 30;

class ValueReader {
 public:
  ValueReader(uint64_t stored_size, std::vector<Entry>& entries)
      : budget_(std::min(kMaxValueBudget, kBaseValueBudget + kValueBudgetPerByte * stored_size)), entries_(entries) {}

  Value read(const Leaf& leaf, const FilePtr& file) try {
    const Place& place = *leaf.places[0];
    const FilePtr excerpt = excerpt_of(place, file);
    if (!kPyTorch.detect(excerpt, excerpt->read(0, std::min(excerpt->size(), kDetectedSize), "its start"))) {
      fail(Code::Format,
           "it is nothing that torch.save wrote. The file may be swapped with another, or from another save.");
    }
    Index index = kPyTorch.read(excerpt);
    Value value = std::move(index.structure.value());
    measure(value, leaf.path.size() + 1);
    for_each_position(value, [&](int64_t& position) { position += std::ssize(entries_); });
    renumber_references(value, last_identity_);
    if (!place.is_zstd) move_to_file(index.entries, file, place.offset);
    for (Entry& entry : index.entries) {
      charge(sizeof entry + entry.parts.size() * sizeof(StoredPart));
      measure(entry.attributes, 1);
      entries_.push_back(std::move(entry));
    }
    return value;
  } catch (const Error& error) {
    if (error.code() != Code::Format && error.code() != Code::Checksum && error.code() != Code::Unsupported) throw;
    std::string_view fragment = error.what();
    const std::string whole_file = "Cannot read " + file->path() + ": ";
    if (fragment.starts_with(whole_file)) fragment.remove_prefix(whole_file.size());
    fail(error.code(), file->about(leaf.name), "in its value, from byte ", leaf.places[0]->offset, ", ", fragment);
  }

 private:
  void charge(uint64_t bytes) {
    if ((spent_ += bytes) <= budget_) return;
    fail(Code::Format, "the checkpoint's values expand to over ", budget_, " bytes, which is the limit.");
  }

  void measure(const Value& value, size_t depth) {
    if (depth > kMaxValueDepth) fail(Code::Format, "its values are nested over ", kMaxValueDepth, " deep.");
    charge(sizeof value + value.text.size());
    for (const Value& child : value.children) measure(child, depth + 1);
  }

  FilePtr excerpt_of(const Place& place, const FilePtr& file) {
    if (!place.is_zstd) {
      if (place.size > kLargestReadWhole) return std::make_shared<Excerpt>(file, place.offset, place.size);
      return std::make_shared<Excerpt>(*file, file->read(place.offset, place.size, "its data"));
    }
    Window window;
    Task task;
    const auto stored = [&] { return window.source(*file, place.offset, place.size, task); };
    std::string bytes(zstd::decoded_size(stored(), budget_ - spent_), '\0');
    charge(bytes.size());
    zstd::decompress(stored(), place.size, std::as_writable_bytes(std::span(bytes)), task);
    return std::make_shared<Excerpt>(*file, std::move(bytes));
  }

  /// Makes the parts of an excerpt's entries name the file that the excerpt is from.
  static void move_to_file(std::span<Entry> entries, const FilePtr& file, uint64_t offset) {
    std::unordered_set<const SharedStorage*> moved;
    const auto move = [&](StoredPart& part) {
      part.file = file;
      part.offset += offset;
    };
    for (Entry& entry : entries) {
      for (StoredPart& part : entry.parts) {
        move(part);
        if (part.view && moved.insert(part.view->storage.get()).second) move(part.view->storage->whole);
      }
    }
  }

  const uint64_t budget_;
  uint64_t spent_ = 0;
  uint32_t last_identity_ = 0;
  std::vector<Entry>& entries_;
};

}  // namespace

std::vector<Value> read_values(std::span<const Leaf> leaves, const DataFiles& files, std::vector<Entry>& entries) {
  std::vector<const Leaf*> in_order;
  uint64_t stored_size = 0;
  for (const Leaf& leaf : leaves) {
    if (leaf.is_tensor) continue;
    in_order.push_back(&leaf);
    stored_size = std::min(kMaxValueBudget, stored_size + leaf.places[0]->size);
  }
  std::ranges::sort(in_order, {},
                    [](const Leaf* leaf) { return std::tie(leaf->places[0]->file, leaf->places[0]->offset); });
  const auto file_of = [&](const Leaf* leaf) { return files.at(leaf->places[0]->file).get(); };

  std::vector<const ChunkFile*> needed;
  for (const Leaf* leaf : in_order) {
    if (needed.empty() || needed.back() != file_of(leaf)) needed.push_back(file_of(leaf));
  }
  ChunkFile::open_together(needed);
  std::vector<FileRange> ranges;
  for (const Leaf* leaf : in_order) {
    const Place& place = *leaf->places[0];
    if (file_of(leaf)->is_local() || place.size > kLargestReadWhole) continue;
    ranges.push_back({file_of(leaf)->open().get(), place.offset, place.size});
  }
  const ExpectedReads expected = expect_reads(ranges);

  std::vector<Value> values(leaves.size());
  ValueReader reader(stored_size, entries);
  for (const Leaf* leaf : in_order) {
    values[static_cast<size_t>(leaf - leaves.data())] = reader.read(*leaf, file_of(leaf)->open());
  }
  return values;
}

}  // namespace tensorspan::pytorch::distributed
