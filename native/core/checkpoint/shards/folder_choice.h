#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan {

/// For a folder that has nothing under a name that saving to it makes, the name that its model's weights would have as
/// one file. Where that is not clear, it throws `Code::Format` with a list of what the folder has.
std::string choose_weights(const FormatTable& formats, const std::string& path);

}  // namespace tensorspan
