#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace tensorspan::python {

/// Writes MessagePack, each item in its shortest form, as msgspec does.
class Packer {
 public:
  std::span<const std::byte> bytes() const { return bytes_; }
  void clear() { bytes_.clear(); }

  void nil() { head(0xc0); }
  void boolean(bool value) { head(value ? 0xc3 : 0xc2); }
  void real(double value) { head(0xcb, std::bit_cast<uint64_t>(value), 8); }

  void integer(int64_t value) {
    const auto bits = static_cast<uint64_t>(value);
    if (value >= -32 && value < 128) return head(static_cast<uint8_t>(value));
    if (value >= 0) return counted(0xcc, bits);
    if (value >= INT8_MIN) return head(0xd0, bits, 1);
    if (value >= INT16_MIN) return head(0xd1, bits, 2);
    return value >= INT32_MIN ? head(0xd2, bits, 4) : head(0xd3, bits, 8);
  }

  /// Starts an array, whose `count` items must follow.
  void array(size_t count) {
    if (count < 16) return head(static_cast<uint8_t>(0x90 | count));
    return count <= UINT16_MAX ? head(0xdc, count, 2) : head(0xdd, count, 4);
  }

  void text(std::string_view utf8) {
    if (utf8.size() < 32) {
      head(static_cast<uint8_t>(0xa0 | utf8.size()));
    } else {
      counted(0xd9, utf8.size());
    }
    append(std::as_bytes(std::span(utf8)));
  }

  void binary(std::span<const std::byte> data) {
    counted(0xc4, data.size());
    append(data);
  }

 private:
  void append(std::span<const std::byte> data) { bytes_.insert(bytes_.end(), data.begin(), data.end()); }

  void head(uint8_t type, uint64_t number = 0, unsigned width = 0) {
    bytes_.push_back(std::byte{type});
    while (width-- > 0) bytes_.push_back(static_cast<std::byte>(number >> (8 * width)));
  }

  /// `first_type` has a number of one byte, and the types after it have numbers of two, four and eight.
  void counted(uint8_t first_type, uint64_t number) {
    const unsigned step = number <= UINT8_MAX ? 0 : number <= UINT16_MAX ? 1 : number <= UINT32_MAX ? 2 : 3;
    head(static_cast<uint8_t>(first_type + step), number, 1U << step);
  }

  std::vector<std::byte> bytes_;
};

}  // namespace tensorspan::python
