#include "core/os/identity.h"

#include <sys/random.h>
#include <unistd.h>

#include "core/base/error.h"

namespace tensorspan::os {

ProcessId process_id() { return getpid(); }

std::string user_at_host() {
  char host[256]{};
  gethostname(host, sizeof host - 1);
  return std::to_string(geteuid()) + "@" + host;
}

uint64_t random_id() {
  uint64_t id = 0;
  if (getentropy(&id, sizeof id) != 0) fail_system("get random bytes");
  return id | 1;
}

}  // namespace tensorspan::os
