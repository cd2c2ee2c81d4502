#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/checkpoint/index.h"

/// These functions render what notebooks show. Time and output are bounded whatever the input's size, nothing is
/// written to, and data that cannot be read gives a remark instead of an exception.
namespace tensorspan::display {

/// This struct holds the same content twice, in UTF-8.
struct Shown {
  std::string html;
  std::string text;
};

/// A subject is an item, or only its description and why its values are out of reach.
struct Subject {
  Item item;
  std::string refusal;
};

/// These limits say how many tensors of a list are shown, and how many other values.
inline constexpr size_t kListedTensors = 50;
inline constexpr size_t kListedValues = 20;

/// A collection is the start of a dict of tensors and other values.
struct Collection {
  std::vector<std::pair<std::string, Subject>> tensors;
  uint64_t tensor_count = 0;
  std::vector<std::pair<std::string, std::string>> values;
  uint64_t value_count = 0;
  /// This says whether the counts cover all of it.
  bool is_whole = true;
};

Shown show_tensor(const Subject& subject);
/// A preview reads all of a tensor only if that is small, and only a sample of one that is stored as it is.
Shown show_checkpoint(const Index& index);
Shown show_collection(const Collection& collection);
/// Shows something that is gone, as in "Checkpoint", its path and "closed".
Shown show_notice(std::string_view kind, std::string_view name, std::string_view state);

}  // namespace tensorspan::display
