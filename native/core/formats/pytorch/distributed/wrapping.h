#pragma once

#include "core/checkpoint/chunks.h"

namespace tensorspan::pytorch::distributed {

/// Does the work of `Chunks::read_head` for a chunk that `torch.save` wrote, which must be a tensor of `dtype` and
/// `shape`, as an entry states them. Only the front of the archive is read, so a compressed chunk is decoded once.
std::optional<ChunkLayout> read_wrapping(std::string_view head, std::string_view dtype, const Dims& shape);

}  // namespace tensorspan::pytorch::distributed
