#pragma once

#include <unordered_map>

#include "core/checkpoint/read/read.h"

namespace tensorspan {

/// The parts of some entries that are joined from chunks. Each chunk is read straight into its place, in the order of
/// the files and in parallel. A joined part is never mapped or deferred.
class JoinedParts {
 public:
  /// Throws as `read_items` does.
  JoinedParts(const Index& index, std::span<const size_t> positions, const ReadOptions& options, Task& task);

  /// Gives the tensor of a part that has `chunks`, and is the only part of one of the entries. It is thread-safe.
  Tensor tensor_of(const StoredPart& part) const { return tensors_.at(&part).at(taken_.at(&part)++); }

 private:
  /// An entry that is asked for twice gets two tensors, which share no write.
  std::unordered_map<const StoredPart*, std::vector<Tensor>> tensors_;
  mutable std::unordered_map<const StoredPart*, std::atomic<size_t>> taken_;
};

}  // namespace tensorspan
