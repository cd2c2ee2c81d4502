#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan {

/// The first of the options that is set, or null. For a format that has none of them.
inline const char* first_option(const Encoding& encoding) {
  return encoding.level ? "compress" : encoding.shuffle ? "shuffle" : encoding.chunk_size != 0 ? "chunk size" : nullptr;
}

}  // namespace tensorspan
