#pragma once

#include <cstdint>

// Ways to write a large file sooner. A system may have none of them, and the file comes out the same.
namespace tensorspan::os {

/// Whether the file's file system writes faster into room from `allocate_ahead`.
bool gains_from_allocating_ahead(int fd);
/// Takes room for a range past the end of a file, and leaves its size alone. False if it took none.
bool allocate_ahead(int fd, uint64_t offset, uint64_t size);

/// Starts sending a range to the disk, which shortens a later `sync_file`.
void start_writeback(int fd, uint64_t offset, uint64_t size);

/// Moves a file's bytes from `from` on so that they start at `to`, with no copy. What lies before them is then
/// undefined. False, with the file unchanged, if the file system cannot.
bool shift_file(int fd, uint64_t from, uint64_t to);

}  // namespace tensorspan::os
