#pragma once

#include "core/file/file.h"

namespace tensorspan {

/// Shows stored bytes that are needed only for a moment. Ranges that follow one another in a file share a system call.
/// For one thread.
class Window {
 public:
  explicit Window(bool may_map) : may_map_(may_map) {}
  Window(const Window&) = delete;
  ~Window() { release(); }

  /// Valid until the next call. `file` outlives the window.
  std::span<const std::byte> view(const File& file, uint64_t offset, uint64_t size);
  /// Takes the mapped pages that have been read out of the process's memory. The view stays valid.
  void shed();

 private:
  void move_to(const File& file, uint64_t offset, uint64_t size);
  void release();

  bool may_map_;
  const File* file_ = nullptr;
  uint64_t offset_ = 0;
  std::span<const std::byte> bytes_;
  std::span<std::byte> mapping_;
  StoragePtr buffer_;
};

}  // namespace tensorspan
