#pragma once

#include <algorithm>
#include <cstddef>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define TENSORSPAN_ASAN 1
#endif
#endif

// AddressSanitizer knows only what `malloc` hands out, so these tell it of mapped memory. In other builds they are
// empty.
namespace tensorspan {

/// Makes touching these bytes a fault, in this process. They must be unpoisoned before they are unmapped.
inline void poison([[maybe_unused]] const std::byte* bytes, [[maybe_unused]] size_t size) {
#ifdef TENSORSPAN_ASAN
  // The record takes an eighth of the size in real memory, even for a sparse range.
  __asan_poison_memory_region(bytes, std::min(size, size_t{16} << 20));
#endif
}

inline void unpoison([[maybe_unused]] std::byte* bytes, [[maybe_unused]] size_t size) {
#ifdef TENSORSPAN_ASAN
  constexpr size_t kStep = size_t{1} << 20;
  for (size_t at = 0; at < size; at += kStep) {
    const size_t length = std::min(kStep, size - at);
    if (__asan_region_is_poisoned(bytes + at, length)) __asan_unpoison_memory_region(bytes + at, length);
  }
#endif
}

}  // namespace tensorspan
