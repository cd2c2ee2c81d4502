#include <sys/mman.h>

#include <algorithm>

#include "core/os/pages.h"

bool tensorspan::os::move_pages(std::span<std::byte> from, std::byte* to) {
  if (mmap(to, from.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != to) return false;
  std::ranges::copy(from, to);
  unmap(from);
  return true;
}
