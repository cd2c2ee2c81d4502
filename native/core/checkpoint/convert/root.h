#pragma once

#include "core/value/value.h"

namespace tensorspan {

/// The part of a structure that the option root names.
struct Subtree {
  Value value;
  /// The positions of the items that came from modules. `state_dict()` gives them without their attributes.
  std::vector<size_t> detached;
};

/// Finds the value at the dotted `path`, which may also be the common start of some keys, and puts the `state_dict()`
/// of each module in it in the module's place. Throws a message fragment if there is no tensor at that path.
Subtree find_subtree(const Value& structure, std::string_view path);

}  // namespace tensorspan
