#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "core/os/descriptor.h"

namespace tensorspan::os {

struct Pipe {
  Descriptor read_end;
  Descriptor write_end;
};

/// The read end never blocks, and the write end blocks only if `writer_blocks`. Programs that this process starts
/// inherit neither. Throws `Code::System`.
Pipe open_pipe(bool writer_blocks);

/// Reads what a pipe has, which may be 0 bytes. Returns nothing once the pipe is empty and has no writer left.
std::optional<size_t> read_available(int pipe, std::span<std::byte> buffer);

enum class StandardStream { Output, Error };

/// Writes to one of this process's own streams. Where the stream does not block and is full, this waits a moment for
/// room and returns 0. Returns nothing if the stream takes no more bytes at all.
std::optional<size_t> write_some(StandardStream stream, std::span<const std::byte> bytes);

}  // namespace tensorspan::os
