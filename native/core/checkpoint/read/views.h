#pragma once

#include <unordered_map>

#include "core/checkpoint/read/read.h"

namespace tensorspan {

/// The storages that some entries view, each of which is read once. Of a storage that is not compressed, only the range
/// from the first of those views to the last is read.
class ViewedStorages {
 public:
  /// Throws as `read_items` does, naming a storage's first view.
  ViewedStorages(const Index& index, std::span<const size_t> positions, const ReadOptions& options, Task& task);

  /// Gives the tensor of a part that has a `view` and belongs to one of the entries. It is thread-safe.
  Tensor tensor_of(const StoredPart& part) const;

 private:
  struct Range {
    /// The start and the end count bytes of the decoded storage.
    uint64_t start = 0;
    uint64_t end = 0;
    StoragePtr memory;
  };
  std::unordered_map<const SharedStorage*, Range> ranges_;
};

/// Gives an index with an entry for each viewed storage that lies in a file, under the name of the storage's first
/// view.
Index list_storages(const Index& index);

}  // namespace tensorspan
