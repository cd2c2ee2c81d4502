#pragma once

#include <string>

#include "core/zip/archive.h"

/// Tells what something is that people mistake for a checkpoint which tensorspan reads. Each function returns a message
/// fragment that also says what to do, or nothing for an unknown kind. None of them decides that a file is read.
namespace tensorspan::foreign {

std::string describe_file(const File& file);
/// Never returns nothing. The archive has members.
std::string describe_archive(const zip::Archive& archive);

}  // namespace tensorspan::foreign
