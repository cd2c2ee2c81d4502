#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan {

/// The file's format, by its content, or null for a JSON object, which may be a shard index. For anything else it
/// throws `Code::Format`, saying what the file seems to be.
const Format* detect_format(const FilePtr& file);

}  // namespace tensorspan
