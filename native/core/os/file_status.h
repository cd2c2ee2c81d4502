#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace tensorspan::os {

/// The time since the start of 1970.
using FileTime = std::chrono::nanoseconds;

struct FileStatus {
  enum class Kind { Regular, Folder, Other };
  /// Equal for two names or descriptors exactly when they lead to the same file.
  struct Identity {
    uint64_t volume;
    uint64_t number;
    bool operator==(const Identity&) const = default;
  };
  struct Access {
    uint32_t user;
    uint32_t group;
    uint32_t mode;
    bool operator==(const Access&) const = default;
  };

  Kind kind;
  Identity identity;
  Access access;
  uint64_t size;
  /// How many names the file has.
  uint64_t links;
  /// When the bytes were last written. A program can set this time.
  FileTime modified;
  /// When the bytes, a name or the access last changed. No program can set this time.
  FileTime changed;
};

// After a failure, each of these returns nothing and `errno` says why.

std::optional<FileStatus> status_of(int fd);
/// Follows symbolic links.
std::optional<FileStatus> status_of(const std::string& path);
/// Describes a symbolic link itself, and anything else as `status_of` does.
std::optional<FileStatus> status_of_entry(const std::string& path);

}  // namespace tensorspan::os
