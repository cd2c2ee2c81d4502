#include "core/os/processes.h"

std::optional<std::set<tensorspan::os::ProcessId>> tensorspan::os::children_of_this_thread() { return std::nullopt; }
