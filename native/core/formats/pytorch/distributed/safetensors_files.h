#pragma once

#include "core/formats/pytorch/distributed/metadata.h"

namespace tensorspan::pytorch::distributed {

/// With `SerializationFormat.SAFETENSORS`, a data file's tensors are in one safetensors file at its end, and their
/// places in the metadata only say where that starts. For such a checkpoint, this reads each header, moves the places
/// to the bare elements, and returns true. Every leaf has its places.
bool place_in_safetensors(const FilePtr& root, std::span<Leaf> leaves);

}  // namespace tensorspan::pytorch::distributed
