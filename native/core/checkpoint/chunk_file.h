#pragma once

#include <mutex>
#include <optional>

#include "core/file/file.h"
#include "core/os/file_status.h"

namespace tensorspan {

/// A file that has chunks. A checkpoint may have thousands of them, which is more than a process has descriptors, and
/// too many round trips for a listing, so each is opened when it is needed. Thread-safe.
class ChunkFile {
 public:
  /// The file is called `name`, lies beside `root`, and must have `least_size` bytes. A local one is checked at once,
  /// and with `stays_open` keeps its descriptor.
  ChunkFile(FilePtr root, std::string name, uint64_t least_size, bool stays_open);

  const std::string& name() const { return name_; }
  bool is_local() const { return root_->is_local(); }
  /// Throws `Code::Format` for a file that is missing or too short, or is not the one that was there at first.
  FilePtr open() const;
  /// Opens those of `files` that are not local, several at a time. They stay open.
  static void open_together(std::span<const ChunkFile* const> files);

 private:
  FilePtr open_and_check() const;

  FilePtr root_;
  std::string name_;
  uint64_t least_size_;
  /// How a local file that does not stay open was at first.
  std::optional<os::FileStatus> status_;
  mutable std::mutex mutex_;
  mutable FilePtr kept_;
};

using ChunkFilePtr = std::shared_ptr<const ChunkFile>;

}  // namespace tensorspan
