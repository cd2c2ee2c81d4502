#pragma once

#include <algorithm>
#include <cstring>

#include "core/file/file.h"

namespace tensorspan::gguf {

/// Reads a header whose length nothing tells, front to back. It throws message fragments.
class Cursor {
 public:
  /// Nothing is read past byte `limit`.
  Cursor(const File& file, uint64_t limit) : file_(file), limit_(std::min(limit, file.size())) {}

  bool is_big_endian = false;
  /// Lengths and counts have 32 bits, not 64.
  bool is_narrow = false;

  uint64_t position() const { return start_ + at_; }
  void seek(uint64_t position);
  /// How many bytes may be touched past the end of the last view.
  size_t buffered() const { return buffer_.size() - at_; }

  /// The view is valid until the cursor's next call.
  std::string_view bytes(uint64_t size) {
    if (size > buffer_.size() - at_) [[unlikely]]
      fill(size);
    at_ += size;
    return {buffer_.data() + at_ - size, size};
  }
  uint32_t u32() {
    uint32_t number = 0;
    std::memcpy(&number, bytes(sizeof number).data(), sizeof number);
    return is_big_endian ? __builtin_bswap32(number) : number;
  }
  uint64_t u64() {
    uint64_t number = 0;
    std::memcpy(&number, bytes(sizeof number).data(), sizeof number);
    return is_big_endian ? __builtin_bswap64(number) : number;
  }
  uint64_t length() { return is_narrow ? u32() : u64(); }
  std::string_view text() { return bytes(length()); }
  /// Copies the next bytes, which suits a large run.
  std::string take(uint64_t size);

  /// Throws unless the rest of the file has room for `count` things of at least `size` bytes.
  void check_count(uint64_t count, uint64_t size, const char* things) const;

 private:
  void check_size(uint64_t size) const;
  uint64_t next_read_ahead(uint64_t size);
  void fill(uint64_t size);

  const File& file_;
  uint64_t limit_;
  std::string buffer_;
  /// Where the buffer starts in the file, and the position in the buffer.
  uint64_t start_ = 0;
  size_t at_ = 0;
  uint64_t read_ahead_ = 0;
  /// The cursor has jumped, as over the data between the records of a GGML file.
  bool has_skipped_ = false;
};

}  // namespace tensorspan::gguf
