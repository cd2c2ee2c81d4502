#include "core/os/fast_writing.h"

#include <fcntl.h>
#include <linux/falloc.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>

namespace tensorspan::os {

// Allocating in long runs spares these two file systems their accounting for each page. Elsewhere it is slower, or
// turns off the file system's compression.
bool gains_from_allocating_ahead(int fd) {
  struct statfs system{};
  return fstatfs(fd, &system) == 0 && (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC);
}

bool allocate_ahead(int fd, uint64_t offset, uint64_t size) {
  return fallocate(fd, FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset), static_cast<off_t>(size)) == 0;
}

void start_writeback(int fd, uint64_t offset, uint64_t size) {
  sync_file_range(fd, static_cast<off_t>(offset), static_cast<off_t>(size), SYNC_FILE_RANGE_WRITE);
}

// The file system renumbers the file's blocks, so the distance must be a whole number of them.
bool shift_file(int fd, uint64_t from, uint64_t to) {
  constexpr uint64_t kBlockSize = 4096;
  const uint64_t distance = std::max(from, to) - std::min(from, to);
  const int mode = to > from ? FALLOC_FL_INSERT_RANGE : FALLOC_FL_COLLAPSE_RANGE;
  return distance % kBlockSize == 0 && fallocate(fd, mode, 0, static_cast<off_t>(distance)) == 0;
}

}  // namespace tensorspan::os
