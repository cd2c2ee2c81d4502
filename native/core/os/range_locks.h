#pragma once

#include <cstddef>
#include <optional>

#include "core/os/descriptor.h"

// Locks on ranges of shared memory, which only say that the range is in use: any number may overlap. A lock belongs to
// an owner, which is an open file description. So it lasts while any process, forked child, mapping or unread message
// has that description, and ends with the last of them, however they end. All of this needs `Feature::RangeLocks`.
namespace tensorspan::os {

struct ByteRange {
  size_t begin;
  size_t end;
};

/// A new owner, with no locks, for the memory of `fd`. Empty when the system cannot make one.
Descriptor open_lock_owner(int fd);

/// Throws `Code::System`. The range may lie past the end of the memory.
void lock_range(int owner, ByteRange range);
void unlock_range(int owner, ByteRange range);

/// Some lock of another owner that overlaps `range`. When the system cannot tell, all of `range` counts as locked.
std::optional<ByteRange> find_other_lock(int owner, ByteRange range);

}  // namespace tensorspan::os
