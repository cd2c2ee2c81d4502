#pragma once

#include <cstring>

#include "core/checkpoint/index.h"
#include "core/codec/zstd.h"

/// zstd blobs: an ordinary stream before version 2, and in it frames that are followed by a table of their sizes.
namespace tensorspan::ztensor {

inline constexpr uint64_t kMaxFrameSize = uint64_t{16} << 20;

// The two functions below serve as `StoredPart::pieces`.

std::vector<Piece> whole_stream(const StoredPart& part);
std::vector<Piece> read_seek_table(const StoredPart& part);

struct Framing {
  int level;
  /// The frame size is a multiple of every element's size.
  uint64_t frame_size;
  /// A seekable blob gives each frame zstd's checksum, and ends with the table.
  bool is_seekable;
};

/// Compresses frames in parallel, in bounded memory. `decoded` sees the tensor's bytes and `stored` gets the blob's,
/// each in order and on one thread at a time.
void write_frames(const Tensor& tensor, const Framing& framing, Hasher& decoded, const zstd::Sink& stored, Task& task);

/// The integers are little-endian, as is every machine that tensorspan runs on.
template <typename Integer>
Integer integer_at(std::string_view bytes, size_t offset) {
  Integer integer;
  std::memcpy(&integer, bytes.data() + offset, sizeof integer);
  return integer;
}

template <typename Integer>
void append_integer(std::string& bytes, Integer integer) {
  bytes.append(reinterpret_cast<const char*>(&integer), sizeof integer);
}

}  // namespace tensorspan::ztensor
