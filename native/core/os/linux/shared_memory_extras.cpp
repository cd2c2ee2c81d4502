// Linux's shared memory is a file, so the calls for files work on it.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <mutex>

#include "core/base/error.h"
#include "core/base/process_local.h"
#include "core/os/file.h"
#include "core/os/posix/shared_memory_parts.h"
#include "core/os/shared_memory.h"

namespace tensorspan::os {
namespace {

/// A descriptor has one position, and the kernel lets one thread write through it at a time.
struct PositionLocks {
  std::array<std::mutex, 64> by_descriptor;
};

}  // namespace

Descriptor create_memfd(size_t size) {
  Descriptor memory(memfd_create("tensorspan", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memory) fail_system("create shared memory with memfd_create (TENSORSPAN_SHM=shm uses /dev/shm instead)");
  size_shared_memory(memory, size);
  // With its size sealed, no peer can make a mapped page vanish.
  fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
  return memory;
}

bool release_shared_pages(int fd, size_t offset, size_t size) {
  return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
                   static_cast<off_t>(size)) == 0;
}

bool copy_shared_pages(int fd, size_t offset, std::span<const std::byte> pages, std::byte* target) {
  // Reading the file, and not the mapping, leaves untouched pages as holes.
  const std::optional<size_t> count = read_at(fd, offset, {target, pages.size()});
  if (count && *count < pages.size()) errno = EIO;
  return count == pages.size();
}

bool fill_shared_pages(int fd, size_t offset, size_t size, int file, uint64_t file_offset) {
  auto& mutexes = process_local<PositionLocks>().by_descriptor;
  const std::unique_lock lock(mutexes[static_cast<size_t>(fd) % mutexes.size()], std::try_to_lock);
  if (!lock || lseek(fd, static_cast<off_t>(offset), SEEK_SET) < 0) return false;
  auto from = static_cast<off_t>(file_offset);
  return sendfile(fd, file, &from, size) == static_cast<ssize_t>(size);
}

}  // namespace tensorspan::os
