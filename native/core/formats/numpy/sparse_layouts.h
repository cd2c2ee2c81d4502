#pragma once

#include "core/item/item.h"

/// Each function rewrites an item whose parts are the arrays of one of SciPy's sparse formats, with the values first,
/// into the layout that the item names. They throw message fragments, and leave `check_sparse` to the caller.
namespace tensorspan::numpy {

/// These three take "values", "indices" and "indptr". The values of BSR are [blocks, block rows, block columns].
void assemble_csr(Item& item);
void assemble_csc(Item& item);
void assemble_bsr(Item& item);

/// Takes "values" [diagonals, columns] and "offsets". Zeros are left out, as SciPy leaves them out of CSR.
void assemble_dia(Item& item);

/// Takes "values", and either "coords" or "row" and "col".
void assemble_coo(Item& item);

}  // namespace tensorspan::numpy
