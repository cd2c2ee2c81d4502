#pragma once

#include <unordered_map>

#include "core/checkpoint/index.h"

namespace tensorspan::zip {

/// Whether a file's first bytes are those of a zip archive, empty or not.
bool has_magic(std::string_view start);

struct Member {
  /// The name has the archive's bytes, which need not be UTF-8. A folder's name ends with "/".
  std::string name;
  /// The method is `kStored`, `kDeflated` or one that cannot be read.
  uint16_t method = 0;
  bool is_encrypted = false;
  /// A record of the sizes and the CRC-32 follows the data.
  bool has_descriptor = false;
  /// The CRC-32 covers the decoded bytes.
  uint32_t crc = 0;
  uint64_t size = 0;
  /// Where the member's data lies in the file.
  uint64_t offset = 0;
  uint64_t stored_size = 0;
};

/// The directory of a zip archive, zip64 included. Its members lie inside the file, do not overlap, have distinct names
/// and claim no size that their stored bytes could not decode to. Threads may share it.
class Archive {
 public:
  /// Throws `Code::Format`, as `File::refuse` does, also for several archives in a row.
  explicit Archive(const FilePtr& file) : Archive(file, 0, file->size()) {}
  /// The archive takes a range of the file, as a stored member of another does. Members' offsets are still the file's.
  Archive(FilePtr file, uint64_t offset, uint64_t size);
  Archive(const Archive&) = delete;

  const FilePtr& file() const { return file_; }
  /// The members are in the directory's order.
  const std::vector<Member>& members() const { return members_; }
  /// The member of that name, or null.
  const Member* find(std::string_view name) const;
  const std::string& comment() const { return comment_; }
  /// The first read of `read_start`, for `expect_reads`. For a small `size` it is usually the only one.
  FileRange start_range(const Member& member, uint64_t size) const;

  // The methods below throw message fragments: `Code::Unsupported` for a member that is encrypted or has another
  // method, and otherwise `Code::Format` or `Code::Checksum`.

  /// Reads all of a member, and refuses one of more than `limit` bytes.
  std::string read(const Member& member, uint64_t limit, bool checks_crc = true) const;
  /// Reads the first `size` bytes of a member, or all of a shorter one.
  std::string read_start(const Member& member, uint64_t size) const;

  /// Makes `part` the `size` decoded bytes from `start` on: sets its file, offset, stored size, encoding and pieces,
  /// and its checksum if that is the whole member. The part does not refer to the archive afterwards.
  void locate(const Member& member, uint64_t start, uint64_t size, StoredPart& part) const;
  /// Locates all of a member that follows `head`, which came from `read_start`. The part's checksum then vouches for
  /// both.
  void locate_after(const Member& member, std::string_view head, StoredPart& part) const;

 private:
  FilePtr file_;
  std::vector<Member> members_;
  std::unordered_map<std::string_view, size_t> positions_;
  std::string comment_;
};

}  // namespace tensorspan::zip
