#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "core/base/task.h"
#include "core/codec/stream.h"

/// Raw deflate streams, as zip has them. Decoding throws `Code::Format`, with a message fragment.
namespace tensorspan::flate {

using Sink = std::function<void(std::span<const std::byte>)>;

/// The most that `stored_size` bytes can decode to. A larger claim is refused before anything is allocated for it.
uint64_t decoded_bound(uint64_t stored_size);

/// Fills `out` with what follows the first `skipped` decoded bytes, and advances `task` by `out.size()` on the way.
/// With `is_last` the stream must end there. Otherwise the rest of it is not looked at.
void decompress(const stream::Source& in, uint64_t skipped, std::span<std::byte> out, bool is_last, Task& task);

/// The most that is decoded at once, by the faster decoder, which takes a whole stream and cannot be cancelled.
inline constexpr uint64_t kLargestAtOnce = uint64_t{32} << 20;
/// Decodes as `decompress` does, from a whole stream in memory that ends with `out` and decodes to at most
/// `kLargestAtOnce` bytes.
void decompress_whole(std::span<const std::byte> in, uint64_t skipped, std::span<std::byte> out, Task& task);

/// Decodes as `decompress` does, to `size` bytes that are never in memory together. It only looks at `task` for a
/// cancel.
void decompress_stream(const stream::Source& in, uint64_t skipped, uint64_t size, bool is_last, Task& task,
                       const stream::Consumer& consume);

/// Makes one stream in bounded memory, at a level from 1 to 9. `produce` passes the bytes to its argument, and `sink`
/// gets the stream.
void compress_stream(int level, const std::function<void(const Sink&)>& produce, const Sink& sink);

/// The CRC-32 of two runs in a row, from those of each.
uint32_t crc32_of_both(uint32_t head, uint32_t tail, uint64_t tail_size);
/// The CRC-32 of the last `tail_size` bytes of a run, from those of the whole run and of the bytes before them.
uint32_t crc32_of_tail(uint32_t whole, uint32_t head, uint64_t tail_size);

}  // namespace tensorspan::flate
