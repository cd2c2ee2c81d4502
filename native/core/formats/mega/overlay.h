#pragma once

#include "core/file/file.h"
#include "core/value/value.h"

namespace tensorspan::mega {

/// Metadata that was appended to a file. Only the last one counts.
struct Overlay {
  /// The file's size, when it has no overlay.
  uint64_t payload_end = 0;
  Value entries = Value::of(Value::Kind::Dict);
};

/// Checks the overlay's SHA-256.
Overlay read_overlay(const File& file);

/// Replaces and extends the entries of `metadata`.
void apply_overlay(Value entries, Value& metadata);

}  // namespace tensorspan::mega
