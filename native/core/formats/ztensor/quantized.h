#pragma once

#include "core/checkpoint/index.h"

/// Version 2's profile `gguf.<type>/1`, which holds ggml's blocks unchanged.
namespace tensorspan::ztensor {

/// Makes a quantized tensor of a carried entry, if it has that profile with the blocks that we know for its type.
void recognize_quantized(Entry& entry);

/// A quantized item as the file describes it. Throws `Code::Unsupported`, with a message fragment.
Description to_profile(const Description& item);

}  // namespace tensorspan::ztensor
