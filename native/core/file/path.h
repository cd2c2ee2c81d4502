#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tensorspan {

/// Up to and with the last slash, or empty, so that `folder_of(path) + name` is a neighbour of `path`.
std::string folder_of(std::string_view path);
std::string name_in_folder(std::string_view path);
/// With the dot, or empty. A name's leading dot starts none.
std::string extension_of(std::string_view path);
/// Stays right when the process changes its working folder.
std::string absolute_path(const std::string& path);

/// Throws `Code::InvalidArgument` for a path that is empty or has a NUL in it.
void check_path(const std::string& path);
/// A link counts even if it leads nowhere.
bool exists(const std::string& path);
bool is_folder(const std::string& path);

/// Takes what `folder_of` gives, and throws `Code::File`. The names are sorted.
std::vector<std::string> list_folder(const std::string& folder);

}  // namespace tensorspan
