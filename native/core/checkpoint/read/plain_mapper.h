#pragma once

#include <unordered_set>

#include "core/checkpoint/read/read.h"

namespace tensorspan {

/// Maps the ordinary tensors that need no other work. It gives what `read_items` would, without an `Item` for each,
/// which for many small tensors is most of the time that a mapped read takes.
class PlainMapper {
 public:
  PlainMapper(const ReadOptions& options, Task& task) : options_(options), task_(task) {}

  /// Gives nothing for an entry that `read_items` must read, or refuse.
  std::optional<Tensor> map(const Entry& entry);

 private:
  const ReadOptions& options_;
  Task& task_;
  std::unordered_set<const File*> checked_;
};

}  // namespace tensorspan
