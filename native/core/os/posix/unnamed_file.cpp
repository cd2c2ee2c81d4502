#include "core/os/unnamed_file.h"

#include <cerrno>

namespace tensorspan::os {

Descriptor create_unnamed_file(const std::string&) { return {}; }

bool name_file(int, const std::string&) {
  errno = ENOTSUP;
  return false;
}

}  // namespace tensorspan::os
