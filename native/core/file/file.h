#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/memory/storage.h"

namespace tensorspan {

class File;
using FilePtr = std::shared_ptr<File>;

struct FileRange {
  const File* file;
  uint64_t offset;
  uint64_t size;
};

/// Holds a promise of `expect_reads`, and the bytes that were fetched for it.
using ExpectedReads = std::shared_ptr<const void>;

/// Bytes that are open for reading: a file of this machine, or one that a binding supplies, as from a server. All that
/// `read` gives is what the file had when it was opened. Thread-safe.
class File : public std::enable_shared_from_this<File> {
 public:
  /// What a read costs.
  enum class Access {
    /// A system call. Only such a file can be mapped.
    Local,
    /// A copy in memory.
    Memory,
    /// A turn at one stream, which is quickest from front to back.
    Serial,
    /// A round trip, so reads should be few, parallel, or announced with `expect_reads`.
    Distant,
  };

  /// Opens a `LocalFile`. Throws `Code::File`, with the `errno`.
  static FilePtr open(const std::string& path);
  virtual ~File() = default;

  /// Names the file in messages. Only that of a local file can be given to the system, so use `open_beside`.
  const std::string& path() const { return path_; }
  /// The size when the file was opened.
  uint64_t size() const { return size_; }
  Access access() const { return access_; }
  bool is_local() const { return access_ == Access::Local; }

  /// Throws `Code::Format` unless the range is in the file. `what` is a subject, such as "its header".
  void check_range(uint64_t offset, uint64_t size, std::string_view what) const;
  /// Both check the range first, so a size from the file can never allocate more than the file has. Both throw as
  /// `check_unchanged` does.
  void read(uint64_t offset, std::span<std::byte> out, std::string_view what) const;
  std::string read(uint64_t offset, uint64_t size, std::string_view what) const;

  /// Opens the file that has `name` in this one's folder. The caller has checked that the name stays inside that
  /// folder. Throws `Code::File`, with `ENOENT` for a missing file, or `Code::Unsupported` if there is no folder.
  virtual FilePtr open_beside(const std::string& name) const;
  /// Whether `path()` now leads to another file, or to none.
  virtual bool has_been_replaced() const { return false; }
  /// Throws `Code::Format` if the file is known to have been written to since it was opened.
  virtual void check_unchanged() const {}
  /// A copy-on-write view of a range, which shares its writes with no other. With `for_peers` it keeps this object
  /// alive, so that it can go to a worker as a descriptor. Where no mapping can be had, a counted copy.
  virtual StoragePtr map(uint64_t offset, uint64_t size, bool for_peers);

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

 protected:
  File(std::string path, uint64_t size, Access access) : path_(std::move(path)), size_(size), access_(access) {}

  /// Reads a range that is in the file, and gives the number of bytes that were there.
  virtual size_t read_checked(uint64_t offset, std::span<std::byte> out) const = 0;
  /// The ranges are in this file, or in those that were opened beside it.
  virtual ExpectedReads expect(std::span<const FileRange>) const { return nullptr; }

 private:
  friend ExpectedReads expect_reads(std::span<const FileRange> ranges);

  std::string path_;
  uint64_t size_;
  Access access_;
};

/// Announces the ranges of one checkpoint's files that are about to be read, roughly in this order. While the result
/// lives, reading one of a distant file also fetches those that follow, in parallel. Ranges outside their file are
/// ignored. For other files it does nothing, so the caller need not list their ranges.
[[nodiscard]] ExpectedReads expect_reads(std::span<const FileRange> ranges);

}  // namespace tensorspan
