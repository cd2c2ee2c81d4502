#pragma once

#include "core/item/item.h"

/// What version 2 demands of an item's contents. Each item has passed `check_item`.
namespace tensorspan::ztensor {

/// Throws `Code::Format`, with a message fragment, unless a CSR matrix's columns rise within each row, or a COO
/// tensor's coordinates are distinct.
void verify_order(const Item& item);

/// Gives an equal sparse item that passes `verify_order`: sorted, and with the values of one position added up. An item
/// that passes as it is gives nothing.
std::optional<Item> in_order(const Item& item);

/// Whether each byte of a bool tensor is 0 or 1.
bool has_only_bits(const Tensor& tensor);
/// Copies a bool tensor, with each byte made 0 or 1.
Tensor to_bits(const Tensor& tensor);

/// Whether the item is packed float4 with an odd count, and the spare half of its last byte is not zero.
bool has_stray_nibble(const Item& item);

}  // namespace tensorspan::ztensor
