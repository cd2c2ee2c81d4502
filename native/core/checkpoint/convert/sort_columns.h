#pragma once

#include "core/item/item.h"

namespace tensorspan {

/// Puts the values of each row of a checked CSR item in the order of their columns, which PyTorch needs and SciPy does
/// not keep. The item's old parts are not written to.
void sort_columns(Item& item);

}  // namespace tensorspan
