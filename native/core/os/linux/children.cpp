#include <fstream>
#include <iterator>

#include "core/os/processes.h"

std::optional<std::set<tensorspan::os::ProcessId>> tensorspan::os::children_of_this_thread() {
  std::ifstream list("/proc/thread-self/children");
  if (!list) return std::nullopt;
  return std::set(std::istream_iterator<ProcessId>(list), std::istream_iterator<ProcessId>());
}
