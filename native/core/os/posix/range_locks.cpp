// POSIX's own locks cannot serve: a forked child does not inherit them, and closing any descriptor drops them all.
#include "core/os/range_locks.h"

#include "core/base/error.h"

namespace tensorspan::os {

Descriptor open_lock_owner(int) { return {}; }

void lock_range(int, ByteRange) { fail(Code::Unsupported, "This system cannot lock shared memory."); }

void unlock_range(int, ByteRange) {}

std::optional<ByteRange> find_other_lock(int, ByteRange range) { return range; }

}  // namespace tensorspan::os
