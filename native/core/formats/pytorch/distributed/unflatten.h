#pragma once

#include "core/formats/pytorch/distributed/metadata.h"

namespace tensorspan::pytorch::distributed {

/// Puts each leaf's value where its path says, in new dicts and lists. A position that no path names is null. Throws
/// `Code::Format`, with a message fragment.
Value unflatten(std::span<const Leaf> leaves, std::vector<Value> values);

}  // namespace tensorspan::pytorch::distributed
