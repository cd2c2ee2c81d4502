#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan {

/// The folders of `torch.distributed.checkpoint`, which are only read.
extern const Format kPyTorchDistributed;

}  // namespace tensorspan
