#include "core/os/unnamed_file.h"

#include <fcntl.h>
#include <unistd.h>

namespace tensorspan::os {
namespace {

/// Only through this path can a process without privileges give the file a name.
std::string link_source(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

}  // namespace

Descriptor create_unnamed_file(const std::string& folder) {
  Descriptor file(open((folder + ".").c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666));
  if (file && access(link_source(file.get()).c_str(), F_OK) != 0) file.reset();
  return file;
}

bool name_file(int fd, const std::string& path) {
  return linkat(AT_FDCWD, link_source(fd).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

}  // namespace tensorspan::os
