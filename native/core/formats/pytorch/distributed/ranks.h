#pragma once

#include "core/formats/pytorch/distributed/metadata.h"

namespace tensorspan::pytorch::distributed {

/// Reads the metadata `file`. If that is one rank's, the other ranks' is joined to it, and their files are added to
/// `names`. Where several ranks have a value or a box, that of `file` counts, or else the lowest rank's.
Metadata read_all_ranks(const File& file, std::vector<std::string>& names);

}  // namespace tensorspan::pytorch::distributed
