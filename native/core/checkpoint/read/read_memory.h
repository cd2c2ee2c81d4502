#pragma once

#include "core/checkpoint/read/read.h"

namespace tensorspan {

/// Allocates one storage of each size, for the tensors of the checkpoint at `path`. Throws `Code::OutOfMemory`, with
/// advice, when filling them all would take more memory than is available.
std::vector<StoragePtr> allocate_for_read(const std::string& path, std::span<const size_t> sizes, ReadMemory memory);

}  // namespace tensorspan
