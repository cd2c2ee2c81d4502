#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/os/descriptor.h"

// Shared memory has no name, and the system frees it when the last descriptor and mapping of it have gone. Only the
// pages that have been touched or reserved take memory. `map_file` maps it, and `status_of` gives its size.
namespace tensorspan::os {

enum class Backing {
  /// Limited only by the machine's memory, and sealed against a change of size. It needs `Feature::Memfd`.
  Memfd,
  /// POSIX shared memory, which may lie in a small file system, such as Docker's /dev/shm.
  Shm,
};

/// `size` bytes of zeros. Throws `Code::System`, or `Code::Unsupported` for a backing that the system lacks.
Descriptor create_shared_memory(size_t size, Backing backing);

/// Sets pages aside, so that touching them cannot raise a signal. False when there is no room for them.
bool reserve_shared_pages(int fd, size_t offset, size_t size);

/// Gives whole pages back to the system, in every process. They then read as zeros. False, with the pages unchanged,
/// after a failure or without `Feature::PageRelease`.
bool release_shared_pages(int fd, size_t offset, size_t size);

/// Copies `pages`, which map `fd` from `offset`, to `target`. Where the system can, untouched pages still take no
/// memory afterwards. After a failure it returns false, and `errno` says why.
bool copy_shared_pages(int fd, size_t offset, std::span<const std::byte> pages, std::byte* target);

/// Has the system copy a range of a file into shared memory, which neither clears new pages nor faults on them. No
/// other process may do this with the same memory. False if the caller must read the range itself: where the system
/// cannot do this, while another thread is doing it, and after any failure.
bool fill_shared_pages(int fd, size_t offset, size_t size, int file, uint64_t file_offset);

}  // namespace tensorspan::os
