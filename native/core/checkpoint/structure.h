#pragma once

#include <string>
#include <vector>

#include "core/checkpoint/index.h"

/// The names that nested tensors get in the formats that hold only named tensors. TensorPlay gives the same names.
namespace tensorspan {

/// The name of each of the `count` items that `root` refers to, by position. An item that is met again keeps its first
/// name. One that is never met has none, and is left out of `order`, which lists the rest depth first.
struct Naming {
  std::vector<std::string> names;
  std::vector<size_t> order;
};
Naming name_items(const Value& root, size_t count);

/// How a name spells the key, index or field at `parent.children[at]`.
std::string step_to(const Value& parent, size_t at);

/// Whether `root` is a dict from text to items. Such a flat dict needs no nesting JSON, except for ties.
bool is_flat(const Value& root);

}  // namespace tensorspan
