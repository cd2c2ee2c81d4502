#pragma once

#include "core/os/descriptor.h"

namespace tensorspan::os {

/// Makes `Backing::Memfd` memory, in the backends that have it. Throws as `create_shared_memory` does.
Descriptor create_memfd(size_t size);

/// Gives new shared memory its size. Throws `Code::System`.
void size_shared_memory(const Descriptor& memory, size_t size);

}  // namespace tensorspan::os
