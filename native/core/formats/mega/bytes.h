#pragma once

#include <bit>
#include <cstring>
#include <string>

#include "core/file/file.h"

/// MEGA's packed little-endian fields.
namespace tensorspan::mega {

static_assert(std::endian::native == std::endian::little);

/// Reads fields in order from a range of a file, a block at a time, since a header does not give its own size.
class Cursor {
 public:
  /// `what` is a subject, such as "its header".
  Cursor(const File& file, uint64_t start, uint64_t end, std::string_view what);

  const File& file() const { return file_; }
  uint64_t position() const { return buffer_start_ + used_; }

  /// The view is valid until the cursor's next read.
  std::string_view bytes(uint64_t size) {
    if (size > buffer_.size() - used_) refill(size);
    used_ += size;
    return {buffer_.data() + used_ - size, size};
  }
  template <typename T>
  T get() {
    T value;
    std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
    return value;
  }
  uint32_t u32() { return get<uint32_t>(); }
  uint64_t u64() { return get<uint64_t>(); }
  std::string_view str32() { return bytes(u32()); }
  std::string_view str64() { return bytes(u64()); }

  /// Refuses a `count` of `things`, each of at least `least_size` bytes, that cannot fit in what is left.
  void check_count(uint64_t count, uint64_t least_size, std::string_view things) const;

 private:
  void refill(uint64_t size);

  const File& file_;
  uint64_t end_;
  /// The lower of `end_` and where the limit on size falls.
  uint64_t stop_;
  std::string_view what_;
  std::string buffer_;
  uint64_t buffer_start_;
  size_t used_ = 0;
};

template <typename T>
void put(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

/// `Length` is the type of the count that comes first.
template <typename Length>
void put_text(std::string& out, std::string_view text) {
  put(out, static_cast<Length>(text.size()));
  out += text;
}

/// Unlike the `round_up` of base/round.h, this one takes any `alignment`, which a file chooses.
inline uint64_t round_up(uint64_t size, uint64_t alignment) {
  return size + (alignment - size % alignment) % alignment;
}

}  // namespace tensorspan::mega
