#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What this process has. Without `Feature::ProcessInspection`, each result is empty, and nothing is done.
namespace tensorspan::os {

struct ListedThread {
  int64_t id;
  std::string name;
};

/// The threads of this process, apart from the calling one and those from `start_thread`.
std::vector<ListedThread> foreign_threads();

/// The paths of the shared libraries that are loaded.
std::vector<std::string> loaded_libraries();

/// A path that opens the file of `fd` anew, even if that file has been renamed or deleted.
std::string path_to_reopen(int fd);

/// Whether this process has mapped writable memory that belongs to no file, and that a fork would share with it.
bool has_shared_anonymous_memory();

/// For a process that will do little but fork. It gives back what its heap has free, and unmaps the libraries'
/// unchanged pages until they are next used. It also joins its own pages into huge ones, since copying and freeing the
/// page tables is most of the time that a fork and the child's end take.
void prepare_pages_for_forks();

}  // namespace tensorspan::os
