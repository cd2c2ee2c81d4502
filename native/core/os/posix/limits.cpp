#include "core/os/limits.h"

#include <sys/resource.h>

std::optional<uint64_t> tensorspan::os::limit_on(Limit limit) {
  const auto resource =
      limit == Limit::Descriptors ? RLIMIT_NOFILE : (limit == Limit::FileSize ? RLIMIT_FSIZE : RLIMIT_AS);
  rlimit value{};
  if (getrlimit(resource, &value) != 0 || value.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return value.rlim_cur;
}
