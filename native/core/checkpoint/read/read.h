#pragma once

#include <unordered_map>

#include "core/checkpoint/index.h"

namespace tensorspan {

using KeptStorages = std::unordered_map<const SharedStorage*, StoragePtr>;

/// Where the bytes that are read go.
enum class ReadMemory {
  Private,
  /// Snapshots are for a host: the tensor reaches a worker with no copy, and a write stays with whoever made it.
  Snapshot,
  Shared,
};

/// What a read does with data that is stored as it is, with no encoding.
enum class RawAccess {
  Read,
  /// Aligned data is mapped copy-on-write. Unless the memory is `Private`, each file stays open while a mapped tensor
  /// of it lives, so that the tensor reaches a worker with no copy.
  Map,
  /// A large tensor becomes an `UnreadRange`, for a pass that fetches a run of elements at a time.
  Defer,
};

struct ReadOptions {
  /// The read checks the checksums that are stored.
  bool verify = false;
  RawAccess raw = RawAccess::Read;
  ReadMemory memory = ReadMemory::Private;
  /// A pass that reads in batches, and writes to no item, keeps compressed storages here from one batch for the views
  /// of the next.
  KeptStorages* kept = nullptr;
  /// A GPU takes only ordinary tensors. They pass through pinned buffers, and are complete when the read returns.
  int device = kHost;
};

/// Reads the entries at `positions`, in parallel. Only views of one storage share writes. Sparse indices come as int64,
/// checked for range. A damaged entry throws `Code::Format` or `Code::Checksum`, naming the file, the tensor and the
/// cause. A read that needs more memory than is available throws `Code::OutOfMemory` before it starts.
std::vector<Item> read_items(const Index& index, std::span<const size_t> positions, const ReadOptions& options,
                             Task& task);

struct Verified {
  /// `checked` counts the entries whose every part has a checksum. The other entries are only decoded.
  size_t checked = 0;
  size_t unchecked = 0;
};

/// Decodes and checks every entry, a bounded amount at a time, and then runs the checks of whole files. An entry that
/// cannot be read for lack of support counts as unchecked.
Verified verify_checkpoint(const Index& index, Task& task);

/// Describes an entry as a dict of name, shape, dtype, layout, encoding, offset, stored_size, checksum
/// ("crc32:1a2b3c4d" or null), device, file, attributes, alias_of and parts. Each part has a role, dtype, shape,
/// encoding, offset, stored_size and checksum.
Value describe_entry(const Index& index, size_t position);

/// Gives the index's structure, or the flat dict that its absence stands for. Tied names get the same position.
Value structure_of(const Index& index);

}  // namespace tensorspan
