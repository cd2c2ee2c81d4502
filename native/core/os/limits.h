#pragma once

#include <cstdint>
#include <optional>

namespace tensorspan::os {

enum class Limit {
  /// The number of open descriptors.
  Descriptors,
  /// The bytes of all mappings together.
  AddressSpace,
  /// The bytes of one file, or of one piece of shared memory. To go past it raises a signal that ends the process.
  FileSize,
};

/// This process's current limit, or nothing if it has none.
std::optional<uint64_t> limit_on(Limit limit);

}  // namespace tensorspan::os
