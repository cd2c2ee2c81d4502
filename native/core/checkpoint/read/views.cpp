#include "core/checkpoint/read/views.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "core/checkpoint/read/part_reader.h"
#include "core/checkpoint/read/read_memory.h"
#include "core/cuda/transfer.h"

namespace tensorspan {
namespace {

/// A range starts at a multiple of this, so that views are as aligned in a copy as they are in the storage.
constexpr uint64_t kRangeAlignment = 64;

Entry entry_of(const std::string& name, StoredPart part) {
  Entry entry;
  entry.name = name;
  entry.dtype = info(part.dtype).name;
  entry.shape = part.shape;
  entry.parts.push_back(std::move(part));
  return entry;
}

/// Makes an entry that reads a range of a storage that is not compressed.
Entry entry_of_range(const std::string& name, SharedStorage& storage, uint64_t start, uint64_t end, Task& task) {
  const uint64_t unit = info(storage.whole.dtype).item_size;
  StoredPart part = storage.whole;
  part.shape = {static_cast<int64_t>((end - start + unit - 1) / unit)};
  part.offset += start;
  part.stored_size = static_cast<uint64_t>(part.shape[0]) * unit;
  const bool is_whole = part.stored_size == storage.whole.stored_size;
  if (!is_whole || storage.is_verified) part.checksum = {};
  Entry entry = entry_of(name, std::move(part));
  if (!storage.whole.checksum) return entry;
  entry.verify = [&storage, &task, is_whole](const Item&) {
    if (!is_whole && !storage.is_verified) {
      // Progress counts the bytes that are handed out.
      Task checking;
      checking.parent = &task;
      Window window;
      verify_raw(storage.whole, window, checking);
    }
    storage.is_verified = true;
  };
  return entry;
}

}  // namespace

ViewedStorages::ViewedStorages(const Index& index, std::span<const size_t> positions, const ReadOptions& options,
                               Task& task) {
  std::vector<std::pair<SharedStorage*, const std::string*>> storages;
  for (const size_t position : positions) {
    const Entry& entry = index.entries.at(position);
    for (const StoredPart& part : entry.parts) {
      if (!part.view || !entry.refusal.empty()) continue;
      const StoredView& view = *part.view;
      const uint64_t start = view.storage->whole.pieces ? 0 : view.offset / kRangeAlignment * kRangeAlignment;
      const auto [found, is_new] = ranges_.try_emplace(view.storage.get(), Range{start, 0, nullptr});
      if (is_new) storages.emplace_back(view.storage.get(), &entry.name);
      Range& range = found->second;
      range.start = std::min(range.start, start);
      range.end = std::max(range.end, view.offset + extent_of(part.shape, view.strides, part.dtype).size());
    }
  }
  if (storages.empty()) return;

  Index wanted;
  wanted.path = index.path;
  std::vector<Range*> targets;
  for (const auto& [storage, name] : storages) {
    Range& range = ranges_.at(storage);
    if (storage->bytes) {
      const size_t size = range.end - range.start;
      range.memory = allocate_for_read(index.path, {&size, 1}, options.memory)[0];
      std::ranges::copy(std::as_bytes(std::span(*storage->bytes)).subspan(range.start, size), range.memory->data());
      if (options.device != kHost) {
        const Tensor bytes(range.memory, DType::UInt8, {static_cast<int64_t>(size)}, {1}, 0);
        task.total_bytes += size;
        range.memory = cuda::copy_to(bytes, options.device, task).storage();
      }
    } else if (options.kept != nullptr && options.kept->contains(storage)) {
      range.memory = options.kept->at(storage);
    } else {
      wanted.entries.push_back(storage->whole.pieces ? entry_of(*name, storage->whole)
                                                     : entry_of_range(*name, *storage, range.start, range.end, task));
      targets.push_back(&range);
    }
  }
  if (options.kept != nullptr) options.kept->clear();
  std::vector<size_t> all(targets.size());
  std::iota(all.begin(), all.end(), 0);
  const std::vector<Item> items = read_items(wanted, all, options, task);
  for (size_t at = 0; at < items.size(); ++at) targets[at]->memory = items[at].parts[0].tensor.storage();
  for (const auto& [storage, range] : ranges_) {
    if (options.kept != nullptr && storage->whole.pieces) options.kept->emplace(storage, range.memory);
  }
}

Tensor ViewedStorages::tensor_of(const StoredPart& part) const {
  const StoredView& view = *part.view;
  const Range& range = ranges_.at(view.storage.get());
  return {range.memory, part.dtype, part.shape, view.strides, static_cast<int64_t>(view.offset - range.start)};
}

Index list_storages(const Index& index) {
  Index list;
  list.path = index.path;
  std::unordered_set<const SharedStorage*> seen;
  for (const Entry& entry : index.entries) {
    for (const StoredPart& part : entry.parts) {
      if (!part.view || part.view->storage->bytes || !seen.insert(part.view->storage.get()).second) continue;
      list.entries.push_back(entry_of(entry.name, part.view->storage->whole));
    }
  }
  return list;
}

}  // namespace tensorspan
