#include "core/os/file_writers.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>

namespace tensorspan::os {

// The kernel refuses a read lease on a file that has a writer.
bool is_open_for_writing(int fd) {
  // A network file system also refuses one whenever its server has not delegated the file.
  constexpr uint32_t kZfsMagic = 0x2fc12fc1;
  constexpr auto kLocal = std::to_array<uint32_t>({EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC,
                                                   F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, kZfsMagic});
  struct statfs system{};
  if (fstatfs(fd, &system) != 0 || std::ranges::count(kLocal, static_cast<uint32_t>(system.f_type)) == 0) return false;
  // A writer that opens the file during the lease has the holder signalled. SIGIO would end the process, while SIGURG
  // is ignored by default.
  if (fcntl(fd, F_SETSIG, SIGURG) != 0) return false;
  if (fcntl(fd, F_SETLEASE, F_RDLCK) != 0) return errno == EAGAIN;
  fcntl(fd, F_SETLEASE, F_UNLCK);
  return false;
}

}  // namespace tensorspan::os
