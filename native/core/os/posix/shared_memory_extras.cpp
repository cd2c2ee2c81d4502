// POSIX lets a program do nothing with shared memory but size it and map it.
#include <algorithm>

#include "core/base/error.h"
#include "core/os/posix/shared_memory_parts.h"
#include "core/os/shared_memory.h"

namespace tensorspan::os {

Descriptor create_memfd(size_t) {
  fail(Code::Unsupported,
       "Cannot create shared memory with memfd_create, which this system lacks. Unset TENSORSPAN_SHM.");
}

bool release_shared_pages(int, size_t, size_t) { return false; }

bool copy_shared_pages(int, size_t, std::span<const std::byte> pages, std::byte* target) {
  std::ranges::copy(pages, target);
  return true;
}

bool fill_shared_pages(int, size_t, size_t, int, uint64_t) { return false; }

}  // namespace tensorspan::os
