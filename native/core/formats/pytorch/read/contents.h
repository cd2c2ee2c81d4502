#pragma once

#include "core/formats/pytorch/read/storages.h"

namespace tensorspan::pytorch {

/// The structure and the entries that a pickle stands for, once its storages have been placed in `file`. Touches no
/// file, and bounds its depth, time and memory. Throws `Code::Format`, with a message fragment.
Index read_contents(const Pickle& pickle, const Storages& storages, const FilePtr& file);

}  // namespace tensorspan::pytorch
