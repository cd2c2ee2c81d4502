#pragma once

#include "core/file/file.h"
#include "core/value/value.h"

namespace tensorspan::mega {

/// An overlay is metadata that was appended to a file. Only a file's last overlay counts.
struct Overlay {
  /// Where the payload ends, which is the file's size when there is no overlay.
  uint64_t payload_end = 0;
  Value entries = Value::of(Value::Kind::Dict);
};

/// Reads the file's last overlay, and checks its SHA-256.
Overlay read_overlay(const File& file);

/// Replaces and extends the entries of `metadata`.
void apply_overlay(Value entries, Value& metadata);

}  // namespace tensorspan::mega
