#pragma once

#include <span>

#include "core/checkpoint/index.h"

/// What the shards of a set hold besides tensors under their own names.
namespace tensorspan {

/// Gives the pairs of a shard's dict that the shard's entries alone do not tell.
Value other_values(const Value& dict, std::span<const Entry> entries);

/// Makes the keys of `dict` distinct. Dicts under one key are joined. Throws a message fragment if other values differ.
void join_repeated_keys(Value& dict);

}  // namespace tensorspan
