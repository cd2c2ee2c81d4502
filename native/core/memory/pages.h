#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

#include "core/base/round.h"
#include "core/memory/segment.h"

namespace tensorspan {

/// Gives back the whole pages inside `[begin, end)`. Those at its ends are also its neighbours', and stay. Private
/// pages then read as zeros, or as their file again.
inline void drop_pages(const std::byte* begin, const std::byte* end) {
  const uintptr_t first = round_up(reinterpret_cast<uintptr_t>(begin), page_size());
  const uintptr_t last = reinterpret_cast<uintptr_t>(end) / page_size() * page_size();
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
}

}  // namespace tensorspan
