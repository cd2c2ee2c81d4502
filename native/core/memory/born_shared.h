#pragma once

#include <cstddef>

#include "core/memory/block.h"

/// An allocator for array libraries whose memory comes from the pool. A block starts private: no other process knows of
/// it. If the library frees it while a result still pins it, it is handed over with no copy. All of it is thread-safe.
namespace tensorspan::born_shared {

/// Page-aligned memory, or null where the caller should use its ordinary allocator: for a small size, in a forked
/// child, and when the pool has no room.
void* allocate(size_t size, Fill fill) noexcept;

/// False for a pointer that did not come from `allocate`.
bool free(void* pointer) noexcept;

/// 0 for a pointer that did not come from `allocate`.
size_t size_of(void* pointer) noexcept;

/// Whether `block` came from `allocate` and has not been handed over.
bool is_private(Block& block);

/// Makes a private block an ordinary shared one. False while its library still has it, and once it has left its
/// segment.
bool hand_over(Block& block);

/// Shared pages are not copy-on-write, so a forked child would write into arrays that its parent thinks are its own.
/// This moves every private block to anonymous memory at the same address, and locks the allocator until `after_fork`.
/// A write by another thread while its block moves can be lost.
void before_fork();
void after_fork();

/// Whether `before_fork` has moved `block`.
bool has_left_segment(Block& block);

}  // namespace tensorspan::born_shared
