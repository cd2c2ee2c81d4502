#pragma once

#include <span>
#include <string>

#include "core/value/value.h"

/// Values cross between the core and each language in the bridge's encoding (protocol/README.md), for which both have a
/// codec already. An item is written as a tensor: `[8, position]`.
namespace tensorspan {

/// A float with no fraction is tagged, so that JavaScript can tell it from an integer.
std::string to_wire(const Value& value);

/// A named tuple becomes a tuple. Throws `Code::InvalidArgument` for a handle, a function or a lone surrogate.
Value from_wire(std::span<const std::byte> bytes);

}  // namespace tensorspan
