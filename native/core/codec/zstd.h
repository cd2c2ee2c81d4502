#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/base/task.h"
#include "core/codec/stream.h"

/// Compression and decoding with zstd. Each thread keeps and reuses its own contexts.
namespace tensorspan::zstd {

using Sink = std::function<void(std::span<const std::byte>)>;

/// The most that `stored_size` bytes can decode to. A larger claim is refused before anything is allocated for it.
uint64_t decoded_bound(uint64_t stored_size);

/// Decodes one or more frames, which must fill `out` exactly, and advances `task` by `out.size()` on the way. Throws
/// `Code::Format` with the cause, as a message fragment such as "its zstd data ends early."
void decompress(std::span<const std::byte> in, std::span<std::byte> out, Task& task);
/// Decodes into `out` from `stored_size` bytes that are never in memory together.
void decompress(const stream::Source& in, uint64_t stored_size, std::span<std::byte> out, Task& task);

/// Decodes a stream a run at a time, for a caller that need not know how long it is.
class Decoder {
 public:
  /// `limit` is only for messages.
  Decoder(stream::Source in, uint64_t limit);
  ~Decoder();

  /// Fills `out`, or less of it where the stream ends, and returns how much. Throws as `decompress` does.
  size_t read(std::span<std::byte> out);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Decodes to `size` bytes that are never in memory together, apart from the window that they were compressed with.
void decompress_stream(const stream::Source& in, uint64_t size, const stream::Consumer& consume);

/// Finds the size that `in` decodes to by decoding it into nothing, for formats that do not say. Refuses more than
/// `limit`.
uint64_t decoded_size(const stream::Source& in, uint64_t limit);

/// Replaces `out` with one frame.
void compress(std::span<const std::byte> in, int level, bool with_checksum, std::vector<std::byte>& out);

/// Makes one frame of `size` bytes in bounded memory. `produce` passes them to its argument, and `sink` gets the frame.
/// Neither may compress anything else on this thread.
void compress_stream(uint64_t size, int level, const std::function<void(const Sink&)>& produce, const Sink& sink);

}  // namespace tensorspan::zstd
