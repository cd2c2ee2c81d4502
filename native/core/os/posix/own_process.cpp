#include "core/os/own_process.h"

#include "core/os/thread.h"

namespace tensorspan::os {

void mark_own_thread() {}

std::vector<ListedThread> foreign_threads() { return {}; }

std::vector<std::string> loaded_libraries() { return {}; }

std::string path_to_reopen(int) { return {}; }

void shed_idle_pages() {}

}  // namespace tensorspan::os
