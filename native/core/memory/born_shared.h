#pragma once

#include <cstddef>

#include "core/memory/block.h"

/// An allocator for array libraries, which takes likely results from the pool. A block starts private: no other process
/// knows of it. If the library frees it while a result still pins it, it is handed over with no copy. All of it is
/// thread-safe.
namespace tensorspan::born_shared {

/// The most that the libraries hold at once. It bounds what a fork copies, and what they leave idle in the pool.
inline constexpr size_t kMaxBytes = size_t{256} << 20;

/// Page-aligned memory, or null where the caller should use its ordinary allocator: for a size that `result_sizes` does
/// not admit, past `kMaxBytes`, in a forked child, and when the pool has no room.
void* allocate(size_t size) noexcept;

/// Private memory that is quick to fill, for a tensor that arrives as a copy: from the pool up to `kMaxBytes`, and else
/// ordinary. Throws `Code::OutOfMemory`.
StoragePtr allocate_for_arrival(size_t size);

/// False for a pointer that did not come from `allocate`.
bool free(void* pointer) noexcept;

/// 0 for a pointer that did not come from `allocate`.
size_t size_of(void* pointer) noexcept;

/// Whether `block` came from `allocate` and has not been handed over.
bool is_private(Block& block);

/// Makes a private block an ordinary shared one. False while its library still has it.
bool hand_over(Block& block);

/// Shared pages are not copy-on-write, so `before_fork` copies the blocks that the libraries hold, and the child puts
/// the copies in their place. The parent's pages are only read, since other threads and devices may be using them. The
/// allocator is locked in between. A child that cannot have its copies says so on stderr and exits.
void before_fork();
void after_fork_in_parent();
void after_fork_in_child();

/// Lets a forked child allocate too, unless it has inherited blocks from `allocate`. It must have no second thread yet.
void resume_in_child();

}  // namespace tensorspan::born_shared
