#pragma once

#include "core/formats/pytorch/distributed/data_files.h"

namespace tensorspan::pytorch::distributed {

/// Reads the leaves that are no tensors, each of which `torch.save` wrote by itself, and gives their values by the
/// leaves' positions. The tensors inside those values are added to `entries`.
std::vector<Value> read_values(std::span<const Leaf> leaves, const DataFiles& files, std::vector<Entry>& entries);

}  // namespace tensorspan::pytorch::distributed
