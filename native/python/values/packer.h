#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>

namespace tensorspan::python {

/// Writes MessagePack, in the shortest form of each value, as msgspec does.
class Packer {
 public:
  Packer() = default;
  Packer(const Packer&) = delete;

  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(begin_, size())); }
  size_t size() const { return static_cast<size_t>(next_ - begin_); }
  void truncate(size_t size) { next_ = begin_ + size; }

  void nil() { head<0>(0xc0, 0); }
  void boolean(bool value) { head<0>(value ? 0xc3 : 0xc2, 0); }
  void real(double value) { head<8>(0xcb, std::bit_cast<uint64_t>(value)); }

  void integer(int64_t value) {
    const auto bits = static_cast<uint64_t>(value);
    if (value >= -32 && value < 128) return head<0>(static_cast<uint8_t>(value), 0);
    if (value > 0) return bits >> 32 != 0 ? head<8>(0xcf, bits) : sized(0xcc, bits);
    if (value >= INT8_MIN) return head<1>(0xd0, bits);
    if (value >= INT16_MIN) return head<2>(0xd1, bits);
    return value >= INT32_MIN ? head<4>(0xd2, bits) : head<8>(0xd3, bits);
  }

  /// `count` values must follow.
  void array(size_t count) {
    if (count < 16) return head<0>(static_cast<uint8_t>(0x90 | count), 0);
    return count >> 16 == 0 ? head<2>(0xdc, count) : head<4>(0xdd, count);
  }

  /// Starts an array with its tag. `fields` values must follow.
  void tagged(int tag, size_t fields) {
    array(fields + 1);
    integer(tag);
  }

  /// `size` bytes of UTF-8 must follow.
  void text_head(size_t size) { return size < 32 ? head<0>(static_cast<uint8_t>(0xa0 | size), 0) : sized(0xd9, size); }

  void text(std::string_view utf8) {
    text_head(utf8.size());
    raw(utf8);
  }

  void binary(std::string_view data) {
    sized(0xc4, data.size());
    raw(data);
  }

  void raw(std::string_view data) { std::memcpy(take(data.size()), data.data(), data.size()); }
  void packed(std::span<const std::byte> value) { raw({reinterpret_cast<const char*>(value.data()), value.size()}); }
  void raw(char byte) { *take(1) = byte; }

 private:
  template <int Width>
  void head(uint8_t type, uint64_t number) {
    char* const out = take(1 + Width);
    out[0] = static_cast<char>(type);
    for (int at = 0; at < Width; ++at) out[1 + at] = static_cast<char>(number >> (8 * (Width - 1 - at)));
  }

  /// The types for 8, 16 and 32 bits follow one another.
  void sized(uint8_t first_type, uint64_t number) {
    if (number >> 8 == 0) return head<1>(first_type, number);
    return number >> 16 == 0 ? head<2>(static_cast<uint8_t>(first_type + 1), number)
                             : head<4>(static_cast<uint8_t>(first_type + 2), number);
  }

  char* take(size_t count) {
    if (static_cast<size_t>(end_ - next_) < count) [[unlikely]] {
      grow(count);
    }
    next_ += count;
    return next_ - count;
  }

  [[gnu::noinline]] void grow(size_t count) {
    const size_t used = size();
    const size_t capacity = std::max(used + count, 2 * static_cast<size_t>(end_ - begin_));
    std::unique_ptr<char[]> larger(new char[capacity]);
    std::memcpy(larger.get(), begin_, used);
    heap_ = std::move(larger);
    begin_ = heap_.get();
    next_ = begin_ + used;
    end_ = begin_ + capacity;
  }

  char small_[512];
  std::unique_ptr<char[]> heap_;
  char* begin_ = small_;
  char* next_ = small_;
  char* end_ = small_ + sizeof small_;
};

}  // namespace tensorspan::python
