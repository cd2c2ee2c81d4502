#include "core/os/own_process.h"

#include "core/os/thread.h"

namespace tensorspan::os {

void mark_own_thread() {}

std::vector<ListedThread> foreign_threads() { return {}; }

std::vector<std::string> loaded_libraries() { return {}; }

std::string path_to_reopen(int) { return {}; }

bool has_shared_anonymous_memory() { return false; }

void prepare_pages_for_forks() {}

}  // namespace tensorspan::os
