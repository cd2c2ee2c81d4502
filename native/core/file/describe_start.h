#pragma once

#include "core/file/file.h"
#include "core/value/value.h"

namespace tensorspan {

/// A sentence to add to a refusal. It is empty unless the file is local, since a server's page may repeat the
/// credentials of the request.
inline std::string describe_start(const File& file, const std::string& start) {
  return file.is_local() ? " It starts with " + quote(start) + "." : "";
}

}  // namespace tensorspan
