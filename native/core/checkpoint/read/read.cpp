#include "core/checkpoint/read/read.h"

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "core/checkpoint/chunks.h"
#include "core/checkpoint/format.h"
#include "core/checkpoint/read/access.h"
#include "core/checkpoint/read/joined_parts.h"
#include "core/checkpoint/read/part_reader.h"
#include "core/checkpoint/read/read_memory.h"
#include "core/checkpoint/read/upload.h"
#include "core/checkpoint/read/views.h"
#include "core/cpu/parallel.h"
#include "core/file/unread.h"
#include "core/item/text_array.h"
#include "core/tensor/cast.h"
#include "core/tensor/private.h"

namespace tensorspan {
namespace {

/// Less work than this is not worth a thread.
constexpr uint64_t kBytesPerThread = uint64_t{1} << 20;
/// Many batches let the threads end together, and large batches keep two threads from clearing the same huge page.
constexpr uint64_t kBatchesPerThread = 16;
constexpr uint64_t kSmallestBatch = uint64_t{256} << 10;
constexpr uint64_t kLargestBatch = uint64_t{8} << 20;
/// Besides its bytes, each step counts for this many when batches are sized.
constexpr uint64_t kStepOverhead = 1024;
constexpr uint64_t kVerifiedAtOnce = uint64_t{256} << 20;

const std::string& path_of(const Index& index, const Entry& entry) {
  return !entry.parts.empty() && entry.parts[0].file ? entry.parts[0].file->path() : index.path;
}

/// Puts the file and the tensor before the message fragment that `work` throws.
template <typename Work>
void on_entry(const Index& index, const Entry& entry, Work&& work) {
  try {
    work();
  } catch (const Error& error) {
    const Code code = error.code();
    if (code == Code::Aborted || code == Code::File) throw;
    std::string_view fragment = error.what();
    const std::string whole_file = "Cannot read " + path_of(index, entry) + ": ";
    if (fragment.starts_with(whole_file)) fragment.remove_prefix(whole_file.size());
    const bool is_damage = code == Code::Shape || code == Code::DType || code == Code::TooLarge;
    fail(is_damage ? Code::Format : code, "Cannot read ", quote(entry.name), " from ", path_of(index, entry), ": ",
         fragment);
  }
}

struct Step {
  size_t item;
  size_t reader;
  size_t number;
  uint64_t bytes;
};

/// Shares steps of uneven size among threads, in batches of about one size, and calls `work(step, window)`. With
/// `keeps_apart`, batches that run together are far from each other, and so mostly fill different segments.
template <typename Work>
void run_steps(const std::vector<Step>& steps, size_t most_threads, bool keeps_apart, Work&& work) {
  uint64_t total = 0;
  for (const Step& step : steps) total += step.bytes + kStepOverhead;
  const size_t threads = total < 2 * kBytesPerThread ? 1 : std::min<size_t>(most_threads, total / kBytesPerThread);
  const uint64_t batch_size = std::clamp(total / (threads * kBatchesPerThread), kSmallestBatch, kLargestBatch);

  std::vector<size_t> starts;
  uint64_t filled = batch_size;
  for (size_t at = 0; at < steps.size(); ++at) {
    if (filled >= batch_size) {
      starts.push_back(at);
      filled = 0;
    }
    filled += steps[at].bytes + kStepOverhead;
  }
  starts.push_back(steps.size());
  const size_t count = starts.size() - 1;
  const size_t ranges = keeps_apart ? threads : 1;
  const size_t range_length = (count + ranges - 1) / ranges;
  const auto run_batch = [&](size_t turn) {
    const size_t batch = turn % ranges * range_length + turn / ranges;
    if (batch >= count) return;
    Window window;
    for (size_t at = starts[batch]; at < starts[batch + 1]; ++at) work(steps[at], window);
  };
  parallel_for(ranges * range_length, run_batch, threads);
}

uint64_t size_of(const StoredPart& part) {
  uint64_t size = info(part.dtype).item_size;
  for (const int64_t dim : part.shape) size *= static_cast<uint64_t>(dim);
  return std::max(size, part.stored_size);
}

uint64_t size_of(const Entry& entry) {
  uint64_t size = 0;
  for (const StoredPart& part : entry.parts) size += size_of(part);
  return size;
}

/// An unsigned index past 2^63 turns negative, which the check of its range then refuses.
Tensor widen_indices(const std::string& path, const Tensor& indices, const ReadOptions& options) {
  if (indices.dtype() == DType::Int64 || indices.dtype() == DType::UInt64) {
    return {indices.storage(), DType::Int64, indices.shape(), indices.strides(), indices.offset()};
  }
  if (info(indices.dtype()).name.find("int") == std::string_view::npos) {
    fail(Code::Format, "its indices are ", info(indices.dtype()).name, ", not integers.");
  }
  Tensor wide = allocate_tensor(DType::Int64, indices.shape(),
                                [&](size_t size) { return allocate_for_read(path, {&size, 1}, options.memory)[0]; });
  cast_into(indices, DType::Int64, wide.data());
  return wide;
}

Item assemble(const std::string& path, const Entry& entry, std::deque<PartReader>& readers, size_t first,
              const ViewedStorages& storages, const JoinedParts& joined, const ReadOptions& options) {
  Item item;
  static_cast<Description&>(item) = entry;
  for (const StoredPart& part : entry.parts) {
    Tensor tensor = part.view     ? storages.tensor_of(part)
                    : part.chunks ? joined.tensor_of(part)
                                  : readers[first++].finish();
    item.parts.push_back({part.role, std::move(tensor), part.type});
  }
  if (entry.assemble || item.is_sparse() || item.is_text()) {
    for (Item::Part& part : item.parts) part.tensor = fetch(part.tensor);
  }
  if (entry.assemble) entry.assemble(item);
  if (item.is_text()) text_array::check(item);
  if (item.is_sparse()) {
    for (Item::Part& part : item.parts) {
      if (part.role != "values") part.tensor = widen_indices(path, part.tensor, options);
    }
    check_sparse(item);
  }
  if (options.verify && entry.verify) entry.verify(item);
  return item;
}

void give_memory(const Index& index, std::deque<PartReader>& readers, const ReadOptions& options) {
  std::vector<size_t> sizes;
  for (const PartReader& reader : readers) {
    if (reader.needs_memory()) sizes.push_back(reader.size());
  }
  std::vector<StoragePtr> storages = allocate_for_read(index.path, sizes, options.memory);
  for (auto storage = storages.begin(); PartReader& reader : readers) {
    if (reader.needs_memory()) reader.set_memory(std::move(*storage++));
  }
}

/// Sorts the steps, and announces what they will read.
ExpectedReads put_in_file_order(std::vector<Step>& steps, const std::deque<PartReader>& readers) {
  std::ranges::stable_sort(steps, {}, [&](const Step& step) {
    const FileRange range = readers[step.reader].stored_range();
    return std::pair(std::string_view(range.file->path()), range.offset);
  });
  std::vector<FileRange> ranges;
  for (const Step& step : steps) {
    if (step.number == 0) readers[step.reader].list_ranges(ranges);
  }
  return expect_reads(ranges);
}

bool has_checksums(const Entry& entry) {
  return std::ranges::all_of(entry.parts, [](const StoredPart& part) {
    if (part.view) return static_cast<bool>(part.view->storage->whole.checksum);
    if (part.chunks) return !part.chunks->lacks_checksum;
    if (part.checksum || !part.pieces) return static_cast<bool>(part.checksum);
    return std::ranges::all_of(part.pieces(part), [](const Piece& piece) { return static_cast<bool>(piece.checksum); });
  });
}

/// Whether the entry's size and checksum are all that there is to verify.
bool is_raw(const Entry& entry) {
  return entry.refusal.empty() && !entry.is_sparse() && !entry.assemble && !entry.verify && entry.parts.size() == 1 &&
         !entry.parts[0].pieces && !entry.parts[0].chunks;
}

void verify_raw_entries(const Index& index, const std::vector<Step>& steps, Task& task) {
  std::unordered_set<const File*> files;
  std::vector<size_t> checked;
  for (const Step& step : steps) {
    const Entry& entry = index.entries[step.item];
    if (entry.parts[0].checksum) checked.push_back(step.item);
    const File* file = entry.parts[0].file.get();
    if (files.insert(file).second) on_entry(index, entry, [&] { file->check_unchanged(); });
  }
  const ExpectedReads expected = expect_entries(index, checked);
  run_steps(steps, most_readers(index), false, [&](const Step& step, Window& window) {
    const Entry& entry = index.entries[step.item];
    on_entry(index, entry, [&] { verify_raw(entry.parts[0], window, task); });
  });
}

/// Only reading an object array tells whether it is one of text. Returns whether it was checked against a checksum.
bool verify_text(const Index& index, size_t position, Task& task) try {
  read_items(index, {&position, 1}, {.verify = true}, task);
  return has_checksums(index.entries[position]);
} catch (const Error& error) {
  if (error.code() != Code::Unsupported || index.format->is_bare_array()) throw;
  return false;
}

}  // namespace

std::vector<Item> read_items(const Index& index, std::span<const size_t> positions, const ReadOptions& options,
                             Task& task) {
  const ViewedStorages storages(index, positions, options, task);
  const JoinedParts joined(index, positions, options, task);
  std::deque<PartReader> readers;
  std::unordered_set<const File*> files;
  std::vector<const Entry*> owners;
  std::vector<Step> decoding;
  std::vector<Step> finishing;
  finishing.reserve(positions.size());
  ExpectedReads expected = expect_piece_tables(index, positions);
  for (size_t item = 0; item < positions.size(); ++item) {
    const Entry& entry = index.entries.at(positions[item]);
    const size_t first = readers.size();
    uint64_t work_left = 0;
    on_entry(index, entry, [&] {
      if (!entry.refusal.empty()) fail(entry.refusal_code, entry.refusal);
      for (const StoredPart& part : entry.parts) {
        if (part.view || part.chunks) continue;
        if (files.insert(part.file.get()).second) part.file->check_unchanged();
        const PartReader& reader = readers.emplace_back(part, options, task);
        owners.push_back(&entry);
        const size_t steps = reader.step_count();
        for (size_t step = 0; step < steps; ++step) {
          decoding.push_back({item, readers.size() - 1, step, size_of(part) / steps});
        }
        if (reader.has_work_left() || !entry.is_plain()) work_left += size_of(part);
      }
    });
    finishing.push_back({item, first, 0, work_left});
  }

  if (access_of(index) != File::Access::Local) expected = put_in_file_order(decoding, readers);
  if (options.device == kHost) {
    give_memory(index, readers, options);
    run_steps(decoding, most_readers(index), options.memory == ReadMemory::Snapshot,
              [&](const Step& step, Window& window) {
                on_entry(index, *owners[step.reader], [&] { readers[step.reader].run_step(step.number, window); });
              });
  } else {
    upload_parts(readers, options, most_readers(index),
                 [&](size_t reader, const auto& work) { on_entry(index, *owners[reader], work); });
  }
  std::vector<Item> items(positions.size());
  run_steps(finishing, os::core_count(), false, [&](const Step& step, Window&) {
    const Entry& entry = index.entries[positions[step.item]];
    on_entry(index, entry,
             [&] { items[step.item] = assemble(index.path, entry, readers, step.reader, storages, joined, options); });
  });
  return items;
}

Verified verify_checkpoint(const Index& index, Task& task) {
  Verified verified;
  std::vector<size_t> batch;
  uint64_t batch_size = 0;
  const auto flush = [&] {
    // `read_items` adds the batch's size to the total, which has counted it already.
    task.total_bytes -= std::exchange(batch_size, 0);
    read_items(index, batch, {.verify = true}, task);
    for (const size_t position : batch)
      ++(has_checksums(index.entries[position]) ? verified.checked : verified.unchecked);
    batch.clear();
  };
  std::vector<size_t> readable;
  std::vector<Step> raw;
  for (size_t position = 0; position < index.entries.size(); ++position) {
    const Entry& entry = index.entries[position];
    if (entry.alias_of) continue;
    if (!entry.refusal.empty() && entry.refusal_code == Code::Unsupported) {
      ++verified.unchecked;
      continue;
    }
    if (entry.refusal.empty() && !entry.is_sparse() && entry.parts.size() == 1 && entry.parts[0].view) {
      ++(has_checksums(entry) ? verified.checked : verified.unchecked);
      continue;
    }
    if (entry.is_text()) {
      ++(verify_text(index, position, task) ? verified.checked : verified.unchecked);
      continue;
    }
    task.total_bytes += size_of(entry);
    if (is_raw(entry)) {
      raw.push_back({position, 0, 0, entry.parts[0].checksum ? size_of(entry) : 0});
      ++(entry.parts[0].checksum ? verified.checked : verified.unchecked);
    } else {
      readable.push_back(position);
    }
  }
  verify_raw_entries(index, raw, task);
  for (const size_t position : readable) {
    batch.push_back(position);
    batch_size += size_of(index.entries[position]);
    if (batch_size >= kVerifiedAtOnce && batch.size() >= os::core_count()) flush();
  }
  flush();
  if (const Index storages = list_storages(index); !storages.entries.empty()) verify_checkpoint(storages, task);
  for (const auto& check : index.file_checks) check(task);
  return verified;
}

}  // namespace tensorspan
