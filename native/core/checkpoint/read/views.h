#pragma once

#include <unordered_map>

#include "core/checkpoint/read/read.h"

namespace tensorspan {

/// The storages that some entries view, each read once. Of one that is not compressed, only the range from the first of
/// those views to the last is read.
class ViewedStorages {
 public:
  /// Throws as `read_items` does, naming a storage's first view.
  ViewedStorages(const Index& index, std::span<const size_t> positions, const ReadOptions& options, Task& task);

  /// For a part of those entries that has a `view`. Thread-safe.
  Tensor tensor_of(const StoredPart& part) const;

 private:
  struct Range {
    /// In bytes of the decoded storage.
    uint64_t start = 0;
    uint64_t end = 0;
    StoragePtr memory;
  };
  std::unordered_map<const SharedStorage*, Range> ranges_;
};

/// An entry for each storage in a file that an entry views, under the name of its first view.
Index list_storages(const Index& index);

}  // namespace tensorspan
