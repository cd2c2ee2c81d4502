#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tensorspan::zip {

/// Walks the stored members at the front of an archive by their local headers, for a reader that cannot go to the
/// directory at its end first. Its methods throw `Code::Format`, with a message fragment.
class Front {
 public:
  struct Header {
    std::string_view name;
    /// Where the member's data starts.
    uint64_t offset = 0;
    /// A descriptor follows the data, and has the CRC-32 and the size in place of the two fields below.
    bool has_descriptor = false;
    uint32_t crc = 0;
    uint32_t size = 0;
  };
  struct Contents {
    std::string_view bytes;
    uint32_t crc = 0;
  };

  /// `bytes` are the archive's first, and outlive this.
  explicit Front(std::string_view bytes) : bytes_(bytes) {}

  // Calls of these two alternate. Each gives nothing where `bytes` end too early.

  std::optional<Header> next_header();
  std::optional<Contents> contents_of(const Header& header);

  /// The CRC-32 of a member that is known to have `size` bytes. `after` has the first 16 or more that follow those.
  static uint32_t crc_of(const Header& header, uint64_t size, std::string_view after);

 private:
  std::string_view bytes_;
  size_t position_ = 0;
};

}  // namespace tensorspan::zip
