#pragma once

#include "core/checkpoint/chunk_file.h"
#include "core/checkpoint/index.h"

// A tensor that several processes saved is stored as chunks, each of which has a box of its elements.
namespace tensorspan {

/// The elements from `offsets` on, and `sizes` of them, in each dim.
struct Box {
  Dims offsets;
  Dims sizes;

  bool operator==(const Box&) const = default;
};

struct Chunk {
  /// The box is not empty.
  Box box;
  ChunkFilePtr file;
  uint64_t offset = 0;
  uint64_t stored_size = 0;
  /// All of the stored range, the wrapping too, is one zstd stream.
  bool is_zstd = false;
};

/// Where a chunk's elements lie in its decoded bytes.
struct ChunkLayout {
  /// The range of the storage that the elements are in.
  uint64_t start = 0;
  uint64_t size = 0;
  /// The position of the first element, in bytes of the storage. All the elements are inside the storage, and aligned.
  uint64_t first = 0;
  /// The strides count elements, and are not negative.
  Dims strides;
  bool is_big_endian = false;
  /// Changes the elements, each by itself, as `Entry::assemble` does. It may be empty.
  std::function<void(Item&)> assemble;
  /// Checks the bytes after the storage, and gives the storage's CRC-32, or 0 for none. It gets `kChunkTailSize` bytes,
  /// or all that the chunk has left, and throws a message fragment. It is empty where nothing follows the storage.
  std::function<uint32_t(std::string_view tail)> read_tail;
};

inline constexpr uint64_t kChunkTailSize = 16;

/// The chunks of one part. The format has checked them with `check_tiling`.
struct Chunks {
  /// The shape that the boxes divide, in elements of the part's dtype. The part's own may be flatter.
  Dims shape;
  std::vector<Chunk> list;
  /// Reads the wrapping at the start of a chunk, which `head` has. Gives nothing if that needs a longer head, and
  /// throws a message fragment. The function is empty where a chunk is only its elements, in row-major order.
  std::function<std::optional<ChunkLayout>(const Chunk& chunk, std::string_view head)> read_head;
  /// A read that verifies sets this when it meets a chunk with no checksum.
  mutable std::atomic<bool> lacks_checksum{false};
};

/// Throws `Code::Format`, with a message fragment, unless each element of `shape` is in exactly one of the boxes. It
/// takes time in line with their number. `shape` has passed `element_count`.
void check_tiling(const Dims& shape, std::span<const Box> boxes);

}  // namespace tensorspan
