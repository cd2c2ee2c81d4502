#pragma once

#include <string>
#include <vector>

#include "core/checkpoint/index.h"

/// Names for nested tensors, in formats that hold only named ones. They are TensorPlay's.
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

/// Whether `root` is a dict from text to items, with no layout needed but for any ties.
bool is_flat(const Value& root);

}  // namespace tensorspan
