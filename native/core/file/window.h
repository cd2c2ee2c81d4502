#pragma once

#include "core/base/task.h"
#include "core/codec/stream.h"
#include "core/file/file.h"

namespace tensorspan {

/// Shows stored bytes that are needed only for a moment. Ranges that follow one another in a file share a system call.
/// It reads and never maps, so a file that is cut short raises no signal. For one thread.
class Window {
 public:
  /// Valid until the next call. `file` outlives the window.
  std::span<const std::byte> view(const File& file, uint64_t offset, uint64_t size);
  /// Gives a range of any size through `view`, in runs that stay in the processor's cache. Looks at `task` for a
  /// cancel.
  stream::Source source(const File& file, uint64_t offset, uint64_t size, Task& task);

 private:
  const File* file_ = nullptr;
  uint64_t offset_ = 0;
  std::span<std::byte> bytes_;
  StoragePtr buffer_;
};

}  // namespace tensorspan
