#pragma once

#include <string>

#include "core/os/descriptor.h"

namespace tensorspan::os {

/// A small file, private to this user, that processes lock. A lock ends with its process, however that ends.
class LockFile {
 public:
  enum class Outcome { Locked, Busy, Unsupported };

  LockFile() = default;
  // Both give an empty object after a failure, and follow no symbolic link.
  static LockFile open(const std::string& path);
  static LockFile open_or_create(const std::string& path);

  explicit operator bool() const { return static_cast<bool>(file_); }
  int fd() const { return file_.get(); }

  // Neither waits. Each replaces the lock that this object has.
  Outcome try_lock_shared() const;
  Outcome try_lock_exclusive() const;
  /// Ends the lock, which closing the file does not do while a forked child has it open too.
  void unlock() const;

  /// Makes the file one byte longer, even while other processes do the same.
  void append_byte() const;

 private:
  explicit LockFile(Descriptor file) : file_(std::move(file)) {}

  Descriptor file_;
};

}  // namespace tensorspan::os
