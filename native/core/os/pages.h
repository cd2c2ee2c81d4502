#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// This process's address space. Addresses and offsets are multiples of `page_size()` unless a comment says otherwise.
// After a failure, a function returns null or false, and `errno` says why. All mappings can be read and written.
namespace tensorspan::os {

size_t page_size();

/// Memory from the C library's heap, for `free_aligned` to free. `alignment` is a power of two, and at least 8.
void* allocate_aligned(size_t size, size_t alignment);
void free_aligned(void* memory);

/// Fresh zeros that no other process sees.
std::byte* map_private_pages(size_t size);

enum class Writes {
  /// Writes reach the file, and every process that maps it.
  Shared,
  /// Writes stay in this mapping.
  CopyOnWrite,
};

/// Maps a range of a file, or of shared memory. With `at`, the mapping replaces the pages there in one step.
std::byte* map_file(int fd, uint64_t offset, size_t size, Writes writes, std::byte* at = nullptr);

void unmap(std::span<std::byte> pages);

/// Puts the private pages `from` in the place of those at `to`, and unmaps `from`. No other thread may use either.
bool move_pages(std::span<std::byte> from, std::byte* to);

// These two take any range, and act on the whole pages inside it, since those at its ends are also its neighbours'.
// The pages stay mapped, and their contents are undefined afterwards, unless they are a file's and were never written.

/// Gives private pages back to the system.
void drop_pages(std::span<const std::byte> bytes);
/// Lets the system take private pages when it is short of memory, until they are next written.
void offer_pages(std::span<const std::byte> bytes);

}  // namespace tensorspan::os
