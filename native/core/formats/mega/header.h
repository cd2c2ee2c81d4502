#pragma once

#include "core/formats/mega/record.h"

namespace tensorspan::mega {

/// The container, without TensorPlay's conventions. Every range lies in the payload, and no two overlap.
struct Header {
  /// The metadata has any overlay applied.
  Value metadata;
  std::vector<Record> records;
  uint64_t payload_start = 0;
  uint64_t payload_end = 0;
};

Header read_header(const File& file);

}  // namespace tensorspan::mega
