#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/memory/storage.h"
#include "core/os/descriptor.h"
#include "core/os/file_status.h"

namespace tensorspan {

class File;
class Mapping;
using FilePtr = std::shared_ptr<File>;

/// A regular file that is open for reading. It stays the same file when its path is replaced. All that `read` gives is
/// what the file had when it was opened. Thread-safe.
class File : public std::enable_shared_from_this<File> {
 public:
  /// Throws `Code::File`, with the `errno`.
  static FilePtr open(const std::string& path);
  /// `name` stands for the path in messages.
  File(Descriptor descriptor, std::string name);
  ~File();

  const std::string& path() const { return path_; }
  /// The size when the file was opened.
  uint64_t size() const { return opened_.size; }
  int fd() const { return descriptor_.get(); }
  /// A random number that names the file to peers.
  uint64_t id() const { return id_; }

  /// Throws `Code::Format` unless the range is in the file. `what` is a subject, such as "its header".
  void check_range(uint64_t offset, uint64_t size, std::string_view what) const;
  /// Both check the range first, so a size from the file can never allocate more than the file has. Both end with
  /// `check_unchanged`.
  void read(uint64_t offset, std::span<std::byte> out, std::string_view what) const;
  std::string read(uint64_t offset, uint64_t size, std::string_view what) const;

  /// Whether `path()` now leads to another file, or to none.
  bool has_been_replaced() const;
  /// Throws `Code::Format` if the file has been written to since it was opened.
  void check_unchanged() const;
  /// Throws `Code::Format` if the file is shorter than it was, when touching a mapping of it could raise SIGBUS.
  void check_unshrunk() const;

  /// A copy-on-write view of a range, which shares its writes with no other. With `for_peers` it keeps this object
  /// alive, so that it can go to a worker as a descriptor. Where no mapping can be had, a counted copy.
  StoragePtr map(uint64_t offset, uint64_t size, bool for_peers);

  /// Throws `Code::Format` as `Cannot read <path>: <parts>`. The parts give the reason, and end with a full stop.
  template <typename... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(Code::Format, "Cannot read ", path_, ": ", parts...);
  }
  /// The same as `Cannot read "<name>" from <path>: <parts>`.
  template <typename... Parts>
  [[noreturn]] void refuse_tensor(std::string_view name, const Parts&... parts) const {
    fail(Code::Format, about(name), parts...);
  }
  /// `Cannot read "<name>" from <path>: `
  std::string about(std::string_view name) const;

 private:
  os::FileStatus status() const;
  bool has_only_new_change_time(const os::FileStatus& now) const;

  Descriptor descriptor_;
  std::string path_;
  os::FileStatus opened_;
  uint64_t id_;
  std::vector<std::weak_ptr<Mapping>> mappings_;
};

}  // namespace tensorspan
