#pragma once

#include <cstddef>

/// Keeps a few freed allocations of the C library's heap for the next request of their size. glibc gives the free end
/// of its heap back to the system at once, so a function with several large temporaries can take a fault for each of
/// their pages in every call. Whether it does depends on where other allocations happen to lie. Thread-safe.
namespace tensorspan::heap_cache {

/// An allocation of at least `size` bytes and not much more, which the caller now owns, or null.
void* take(size_t size, size_t alignment) noexcept;

/// Takes over `memory`, which has `size` usable bytes. Frees it now, or once it has been idle for a few seconds.
void free(void* memory, size_t size) noexcept;

}  // namespace tensorspan::heap_cache
