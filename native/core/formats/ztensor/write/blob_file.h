#pragma once

#include <unordered_map>
#include <unordered_set>

#include "core/file/output.h"
#include "core/formats/ztensor/frames.h"

namespace tensorspan::ztensor {

struct Blob {
  uint64_t offset = 0;
  uint64_t length = 0;
  /// The digest covers the decoded bytes.
  Checksum digest;
};

/// Writes one file of version 2, a root or a data shard. `output` outlives it.
class BlobFile {
 public:
  /// `of_parts` digests each blob, and `of_file` the whole file.
  BlobFile(Output& output, uint64_t alignment, Algorithm of_parts, Algorithm of_file);

  /// Where the next blob would start.
  uint64_t next_offset() const;
  bool is_empty() const;

  /// Where blobs have digests, bytes that equal an earlier raw blob's reuse it.
  Blob add_raw(const Tensor& tensor, Task& task);
  Blob add_compressed(const Tensor& tensor, const Framing& framing, Task& task);

  /// Ends the file, as a data shard if `manifest` is empty, and returns the file's digest.
  Checksum finish(std::string_view manifest);

 private:
  struct RawBlob {
    Blob blob;
    /// Where the output cannot be read back, the tensor that the blob was written from, and its SHA-256 once needed.
    std::optional<Tensor> source;
    Checksum strong_digest;
  };

  void write(std::span<const std::byte> bytes);
  uint64_t align();
  /// Gives the tensor's digest if an earlier blob starts as it does. Otherwise it gives nothing, and the tensor can be
  /// hashed while it is written.
  std::optional<Checksum> digest_in_advance(const Tensor& tensor, Task& task);
  bool holds(RawBlob& earlier, const Tensor& tensor, Task& task);

  Output& output_;
  uint64_t alignment_;
  Algorithm algorithm_;
  std::optional<Hasher> whole_;
  /// The raw blobs, by the first bytes of their digests.
  std::unordered_multimap<uint64_t, RawBlob> raw_blobs_;
  /// A hash of the start and the length of each large raw blob.
  std::unordered_set<uint64_t> starts_;
  std::vector<std::byte> read_back_;
};

}  // namespace tensorspan::ztensor
