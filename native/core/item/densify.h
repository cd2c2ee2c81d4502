#pragma once

#include "core/item/item.h"

namespace tensorspan {

/// Expands a sparse item to a contiguous tensor in shared memory. Values at one position are summed: integers wrap, and
/// floats are rounded once. It throws as `check_sparse` does, and is safe while another process writes to the indices.
Tensor densify(const Item& sparse);

}  // namespace tensorspan
