#include "core/file/path.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "core/base/error.h"
#include "core/os/file_status.h"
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
  if (path.starts_with('/')) return path;
  std::error_code error;
  const std::string working = std::filesystem::current_path(error).string();
  return error ? path : working + "/" + path;
}

void check_path(const std::string& path) {
  if (path.empty()) fail(Code::InvalidArgument, "The path is empty.");
  if (path.find('\0') != std::string::npos) fail(Code::InvalidArgument, "The path ", quote(path), " has a NUL in it.");
}

bool exists(const std::string& path) { return os::status_of_entry(path).has_value(); }

bool is_folder(const std::string& path) {
  const std::optional<os::FileStatus> status = os::status_of(path);
  return status && status->kind == os::FileStatus::Kind::Folder;
}

std::vector<std::string> list_folder(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder + ".", error), end; entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename().string());
  }
  if (error) {
    errno = error.value();
    fail_file("list", folder);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace tensorspan
