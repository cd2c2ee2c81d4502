#include "core/file/new_folders.h"

#include <cerrno>
#include <filesystem>
#include <utility>

#include "core/base/error.h"
#include "core/file/path.h"
#include "core/os/folder.h"

namespace tensorspan {

void NewFolders::make(const std::string& folder) {
  for (size_t slash = folder.find('/', 1); slash != std::string::npos; slash = folder.find('/', slash + 1)) {
    std::string path = folder.substr(0, slash);
    if (is_folder(path)) continue;
    if (std::error_code error; std::filesystem::create_directory(path, error)) {
      paths_.push_back(std::move(path));
    } else if (error && error != std::errc::file_exists) {
      errno = error.default_error_condition().value();
      fail_file("create", path);
    }
  }
}

NewFolders::~NewFolders() {
  // A folder that is not empty stays.
  std::error_code ignored;
  for (auto path = paths_.rbegin(); path != paths_.rend(); ++path) std::filesystem::remove(*path + "/", ignored);
}

void NewFolders::keep(bool sync) {
  for (const std::string& folder : std::exchange(paths_, {})) {
    if (sync) os::sync_folder(folder_of(folder));
  }
}

}  // namespace tensorspan
