#pragma once

#include <chrono>
#include <string>

#include "core/os/descriptor.h"

// What `std::filesystem` cannot do with folders. Each `folder` ends with a slash, or is empty for the working folder.
namespace tensorspan::os {

/// Whether this process may read the names in `folder`. A folder may take files and yet not be listed.
bool can_list(const std::string& folder);

/// Makes the names in `folder` survive a loss of power, where the file system can. Throws `Code::File`.
void sync_folder(const std::string& folder);

/// Removes a name that is not a folder's. After a failure it returns false, and `errno` says why.
bool remove_file(const std::string& path);

/// Keeps every other `FolderLock` of the same folder waiting, in any process. It holds nothing where the file system
/// has no locks, or if another holder has outlasted `longest_wait`.
class FolderLock {
 public:
  FolderLock(const std::string& folder, std::chrono::milliseconds longest_wait);
  FolderLock(const FolderLock&) = delete;
  ~FolderLock();

 private:
  Descriptor folder_;
};

}  // namespace tensorspan::os
