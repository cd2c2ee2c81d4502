#pragma once

#include <map>

#include "core/formats/pytorch/distributed/metadata.h"

namespace tensorspan::pytorch::distributed {

/// The data files by name.
using DataFiles = std::map<std::string, ChunkFilePtr>;

/// Checks that each leaf has its places, and that no two places overlap, since a small file could otherwise ask for any
/// amount of memory. Throws as `File::refuse` does, which for a local folder covers a missing or short file.
DataFiles list_data_files(const FilePtr& root, std::span<const Leaf> leaves);

}  // namespace tensorspan::pytorch::distributed
