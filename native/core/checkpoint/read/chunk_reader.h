#pragma once

#include "core/checkpoint/chunks.h"
#include "core/codec/zstd.h"
#include "core/tensor/walk.h"

namespace tensorspan {

/// The decoded bytes of one chunk, which are read from front to back. For one thread.
class ChunkBytes {
 public:
  /// `stored` has all the chunk's stored bytes if they have been read already, and is otherwise empty.
  ChunkBytes(const Chunk& chunk, const File& file, std::span<const std::byte> stored = {});
  ChunkBytes(const ChunkBytes&) = delete;

  /// Gives `size` bytes from `start` on, or all that the chunk has left. They are valid until the next call, whose
  /// `start` may not be lower.
  std::span<const std::byte> view(uint64_t start, uint64_t size);
  /// Checks that a zstd stream is whole, once all that matters has been read.
  void finish();

 private:
  std::span<const std::byte> read_stored(uint64_t start, uint64_t size, StoragePtr& buffer) const;

  const Chunk& chunk_;
  const File& file_;
  std::span<const std::byte> stored_;
  StoragePtr buffer_;
  std::optional<zstd::Decoder> decoder_;
  uint64_t stored_position_ = 0;
  /// The decoded bytes that were given last, which start at `decoded_start_`.
  std::vector<std::byte> decoded_;
  uint64_t decoded_start_ = 0;
};

/// Puts the elements of one chunk in their places in a tensor. It throws message fragments, and threads may share it.
class ChunkReader {
 public:
  /// A chunk's wrapping is first looked for in this many bytes.
  static constexpr uint64_t kHeadSize = 1024;

  /// Reads the chunk's wrapping. `target` is contiguous, has the shape of `chunks`, and outlives this.
  ChunkReader(const Chunks& chunks, const Chunk& chunk, const Tensor& target, ChunkBytes& bytes);

  const ChunkLayout& layout() const { return layout_; }
  /// Whether the storage has each element once and nothing else, so that any run of it can be placed by itself.
  bool is_dense() const { return is_dense_; }
  /// Where the storage belongs, if its bytes belong there as they are. Otherwise null.
  std::byte* direct_place() const;

  /// Places `size` bytes of the storage, from `start` on, and reads them `step` bytes at a time. A storage that is not
  /// dense must be taken whole. With `verifies`, gives their CRC-32.
  uint32_t place(ChunkBytes& bytes, uint64_t start, uint64_t size, uint64_t step, bool verifies, Task& task) const;
  /// Checks what follows the storage, and gives the CRC-32 that is stored there, or 0.
  uint32_t read_tail(ChunkBytes& bytes) const;

 private:
  void scatter(std::span<const std::byte> elements, uint64_t start) const;

  const Chunk& chunk_;
  DType dtype_;
  /// Where the box's first element belongs.
  std::byte* corner_;
  ChunkLayout layout_;
  bool is_dense_ = false;
  /// Visits the box in the target, in the order in which a dense storage has it, or else in row-major order.
  std::optional<Walk<1>> walk_;
};

}  // namespace tensorspan
