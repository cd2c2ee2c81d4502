#pragma once

#include <cstdint>
#include <span>

namespace tensorspan {

/// Continues `crc`, which starts as 0, with the processor's instruction where it has one.
uint32_t crc32c(uint32_t crc, std::span<const std::byte> bytes);
uint32_t crc32c_portable(uint32_t crc, std::span<const std::byte> bytes);

}  // namespace tensorspan
