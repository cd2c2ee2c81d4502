#pragma once

#include <string>

#include "core/os/descriptor.h"

namespace tensorspan::os {

/// A new file in `folder` that has no name yet, so that nothing is left of it if this process is killed. `folder` ends
/// with a slash. Empty where the file system cannot make one, and without `Feature::UnnamedFiles`.
Descriptor create_unnamed_file(const std::string& folder);

/// Gives such a file the name `path`, which must not exist. After a failure it returns false, and `errno` says why.
bool name_file(int fd, const std::string& path);

}  // namespace tensorspan::os
