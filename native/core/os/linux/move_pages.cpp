#include <sys/mman.h>

#include "core/os/pages.h"

bool tensorspan::os::move_pages(std::span<std::byte> from, std::byte* to) {
  return mremap(from.data(), from.size(), from.size(), MREMAP_MAYMOVE | MREMAP_FIXED, to) != MAP_FAILED;
}
