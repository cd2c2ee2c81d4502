#pragma once

#include "core/checkpoint/index.h"

namespace tensorspan::pytorch::distributed {

/// Reads the metadata `file`, and from the data files beside it only the values that are no tensors.
Index read_checkpoint(const FilePtr& file);

}  // namespace tensorspan::pytorch::distributed
