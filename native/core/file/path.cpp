#include "core/file/path.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <memory>

#include "core/base/error.h"
#include "core/os/descriptor.h"
#include "core/value/value.h"

namespace tensorspan {

std::string folder_of(std::string_view path) { return std::string(path.substr(0, path.rfind('/') + 1)); }

std::string name_in_folder(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

std::string extension_of(std::string_view path) {
  const std::string name = name_in_folder(path);
  const size_t dot = name.rfind('.');
  return dot == 0 || dot == std::string::npos ? "" : name.substr(dot);
}

std::string absolute_path(const std::string& path) {
  char working[PATH_MAX];
  if (path.starts_with('/') || getcwd(working, sizeof working) == nullptr) return path;
  return std::string(working) + "/" + path;
}

void check_path(const std::string& path) {
  if (path.empty()) fail(Code::InvalidArgument, "The path is empty.");
  if (path.find('\0') != std::string::npos) fail(Code::InvalidArgument, "The path ", quote(path), " has a NUL in it.");
}

bool exists(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0;
}

bool is_folder(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

std::vector<std::string> list_folder(const std::string& folder) {
  const auto close = [](DIR* stream) { closedir(stream); };
  const std::unique_ptr<DIR, decltype(close)> stream(opendir((folder + ".").c_str()), close);
  if (!stream) fail_file("list", folder);
  std::vector<std::string> names;
  while (const dirent* entry = readdir(stream.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace tensorspan
