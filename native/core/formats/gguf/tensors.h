#pragma once

#include "core/checkpoint/index.h"
#include "core/formats/gguf/cursor.h"

/// ggml's tensor types, which GGUF and the containers before it share. The functions here throw message fragments.
namespace tensorspan::gguf {

struct TensorType {
  uint32_t id = 0;
  std::string_view name;
  uint64_t block_length = 1;
  uint64_t block_bytes = 0;
  /// Only the type of an ordinary tensor has a dtype.
  std::optional<DType> dtype{};

  /// Throws unless the rows are whole blocks.
  uint64_t byte_length(const Dims& shape) const;
};

std::optional<TensorType> find_tensor_type(uint32_t id);
std::optional<TensorType> find_tensor_type(const Description& item);

/// A file has the fastest dim first, and the result has it last.
Dims read_shape(Cursor& cursor, uint32_t rank);

/// Fills the rest of an entry that has its name and shape, for data at `offset`, and checks that the data lies in the
/// file.
void locate_tensor(Entry& entry, const TensorType& type, const FilePtr& file, uint64_t offset, bool is_big_endian);

}  // namespace tensorspan::gguf
