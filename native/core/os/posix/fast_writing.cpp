#include "core/os/fast_writing.h"

namespace tensorspan::os {

bool gains_from_allocating_ahead(int) { return false; }

bool allocate_ahead(int, uint64_t, uint64_t) { return false; }

void start_writeback(int, uint64_t, uint64_t) {}

bool shift_file(int, uint64_t, uint64_t) { return false; }

}  // namespace tensorspan::os
