#pragma once

#include "core/memory/storage.h"

namespace tensorspan {

/// Ordinary memory, aligned to 64 bytes, which no other process sees and a fork copies. Thread-safe.
StoragePtr allocate_private(size_t size);

}  // namespace tensorspan
