#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan {

/// Returns the format that the file's content has, or null for a JSON object, which may be a shard index. Otherwise it
/// throws `Code::Format`, saying what the file seems to be.
const Format* detect_format(const FormatTable& formats, const FilePtr& file);

}  // namespace tensorspan
