#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tensorspan {

/// Where a format's writer puts one file's bytes. For one thread at a time.
class Output {
 public:
  virtual ~Output() = default;

  /// Whether the bytes go to a file of this machine.
  virtual bool is_file() const = 0;
  /// Unless `is_file`, the path is only a name for messages.
  virtual const std::string& path() const = 0;
  /// Where the next `write` goes.
  virtual uint64_t size() const = 0;

  virtual void write(std::span<const std::byte> bytes) = 0;
  void write(std::string_view bytes) { write(std::as_bytes(std::span(bytes))); }
  /// Appends zeros up to `size`.
  virtual void pad_to(uint64_t size) = 0;

  /// Replaces bytes that have been written. Unless `is_file`, each range must lie after the one before.
  virtual void overwrite(uint64_t offset, std::span<const std::byte> bytes) = 0;
  /// Reads bytes that have been written. Unless `is_file`, they must be among the last `kReadableTail`.
  virtual void read(uint64_t offset, std::span<std::byte> out) = 0;
  /// Replaces the first `reserved` bytes with `header`. If their sizes differ all the rest moves, in bounded memory,
  /// which is free on most file systems when they differ by a multiple of 4096. Unless `is_file`, a writer uses either
  /// this, once, or `overwrite`.
  virtual void set_header(uint64_t reserved, std::string_view header) = 0;

  static constexpr size_t kReadableTail = 256;
};

}  // namespace tensorspan
