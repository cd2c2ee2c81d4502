#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/os/local_address.h"

// The rules for the names that servers listen on.
namespace tensorspan {

/// Whether `name` is UTF-8, is not empty, and has no control characters.
bool is_server_name(std::string_view name);

/// Throws `Code::InvalidArgument` unless `is_server_name(name)`.
os::LocalName to_local_name(std::string_view name);

/// A name that nobody can guess, and that `served_names` leaves out.
std::string random_server_name();

/// The names that this user's processes serve, in order, except those of more than 80 bytes.
std::vector<std::string> served_names();

}  // namespace tensorspan
