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

/// For a process that will do little more. It gives back what its heap has free, and unmaps the libraries' unchanged
/// pages, which the system then keeps only as it keeps any file's, and maps again when they are used.
void shed_idle_pages();

}  // namespace tensorspan::os
