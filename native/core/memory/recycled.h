#pragma once

#include "core/memory/storage.h"

namespace tensorspan {

/// As `allocate_private`, but a large block that is freed waits a few seconds for another request of its size, since
/// fresh pages cost several times as much as reading a file into them. A request that finds none first frees as many
/// waiting bytes as it needs, and the system may take waiting pages at any time. Thread-safe.
StoragePtr allocate_recycled(size_t size);

/// Frees all the blocks that wait.
void free_recycled();

}  // namespace tensorspan
