#include "core/os/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <thread>

#include "core/base/error.h"

namespace tensorspan::os {
namespace {

Descriptor open_folder(const std::string& folder) {
  return Descriptor(open((folder + ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

}  // namespace

bool can_list(const std::string& folder) { return access((folder + ".").c_str(), R_OK) == 0; }

void sync_folder(const std::string& folder) {
  const Descriptor descriptor = open_folder(folder);
  if (descriptor && fsync(descriptor.get()) == 0) return;
  // A folder that may be written but not read cannot be synced, nor can any on some network file systems.
  if (errno != EACCES && errno != EINVAL && errno != ENOTSUP) fail_file("sync", folder);
}

bool remove_file(const std::string& path) { return unlink(path.c_str()) == 0; }

FolderLock::FolderLock(const std::string& folder, std::chrono::milliseconds longest_wait)
    : folder_(open_folder(folder)) {
  const auto deadline = std::chrono::steady_clock::now() + longest_wait;
  while (folder_ && flock(folder_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

// Closing the descriptor would not end the lock, since a forked child may have the descriptor too.
FolderLock::~FolderLock() { flock(folder_.get(), LOCK_UN); }

}  // namespace tensorspan::os
