#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What this process has. Without `Feature::ProcessInspection`, each result is empty.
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

}  // namespace tensorspan::os
