#pragma once

#include <span>
#include <string>

#include "core/checkpoint/index.h"

/// The JSON that records nesting, in formats that hold only named tensors. It is TensorPlay's.
namespace tensorspan {

/// Throws `Code::Unsupported`, with the path, for a value that the layout cannot hold.
std::string to_nesting_json(const Value& root, std::span<const std::string> names);

/// Items become positions in `entries`. Throws `Code::Format`, with a message fragment.
Value from_nesting_json(std::string_view json, std::span<const Entry> entries);

}  // namespace tensorspan
