#pragma once

#include "core/checkpoint/index.h"
#include "core/formats/mega/bytes.h"
#include "core/formats/mega/spec.h"

/// The records of tensors and of their chunks, both ways.
namespace tensorspan::mega {

struct ElementType {
  std::string_view code;
  /// The name is what `Description::dtype` has.
  std::string_view name;
  /// The dtype of the stored part, which for a packed type is uint8.
  DType dtype;

  /// Throws as `element_count` does.
  uint64_t byte_length(const Dims& shape) const;
};
/// The element type of that name, or null if MEGA has none.
const ElementType* find_element_type(std::string_view name);

/// Stored bytes that decode by themselves. `offset` counts from the start of the payload.
struct Range {
  uint64_t offset = 0;
  uint64_t stored_size = 0;
  uint64_t size = 0;
  uint32_t flags = 0;
  Checksum checksum;
};

struct Record {
  std::string name;
  Dims shape;
  const ElementType* type = nullptr;
  std::string storage{kRawDense};
  uint32_t shuffle = 0;
  /// For a chunked tensor, only the range's `size` counts.
  Range range;
  /// The chunks are in logical order.
  std::vector<Range> chunks;

  bool is_chunked() const { return storage == kChunkedRawDense; }
};

/// The readers below check each record by itself, and that chunks tile their tensors, but not where the ranges lie.
Record read_record(Cursor& cursor);
void read_chunks(Cursor& cursor, uint64_t count, std::span<Record> records);

/// The writers below append the same number of bytes whatever the offsets, stored sizes and digests.
void write_record(const Record& record, std::string& out);
void write_chunks(const Record& record, uint32_t tensor_id, std::string& out);

}  // namespace tensorspan::mega
