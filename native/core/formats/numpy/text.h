#pragma once

#include "core/item/item.h"

/// How NumPy stores arrays of text. The functions here throw message fragments.
namespace tensorspan::numpy {

/// Rewrites a padded array whose elements are in column-major order.
void order_by_rows(Item& array);

/// Rewrites an object array, whose one part is a pickle, as an unpadded array. It runs nothing, and throws
/// `Code::Unsupported` unless every element is a plain string.
void unpickle_strings(Item& array);

}  // namespace tensorspan::numpy
