#pragma once

#include "core/checkpoint/convert/convert.h"

namespace tensorspan {

/// The tensors that a conversion writes, and their names: what the options root, include, exclude, rename and untie
/// make of an index.
struct Choice {
  /// Where entries are tied, the structure's item is the first of them.
  Value root;
  /// Where ties are undone, a copy of the index with one more entry for each name of `untied`. The positions in `root`
  /// are then in this index.
  std::optional<Index> untied_index = {};
  std::vector<std::string> untied = {};
  /// By position: the optimizer state that was not selected, and the tensors that leave a module's attributes behind.
  std::vector<bool> is_left_alone = {};
  std::vector<bool> is_detached = {};
  size_t excluded = 0;
};

/// The index of a program's constants, if the option root asks for those. That option is then removed.
std::optional<Index> take_constants(const Index& index, ConvertOptions& options);

Choice choose_tensors(const Index& index, const ConvertOptions& options, Notes& notes);

}  // namespace tensorspan
