#pragma once

#include <cstddef>
#include <utility>

namespace tensorspan {

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Descriptor() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  void reset(int fd = -1) {
    if (fd_ >= 0) close(fd_);
    fd_ = fd;
  }

 private:
  static void close(int fd);

  int fd_ = -1;
};

}  // namespace tensorspan

namespace tensorspan::os {

/// A second descriptor of the same open file, which programs that this process starts do not inherit. After a failure
/// the result is empty and `errno` says why.
Descriptor duplicate(int fd);

/// Keeps the programs that this process starts from inheriting `fd`.
void close_on_exec(int fd);

/// How many descriptors this process may have open.
size_t descriptor_limit();

}  // namespace tensorspan::os
