#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace tensorspan::pytorch {

/// What the declaration of a class says in TorchScript's code. The names refer to that code.
struct ScriptClass {
  using Names = std::unordered_set<std::string_view>;

  /// An attribute that `__setstate__` takes straight from the state, or from this position of it.
  struct Restored {
    std::string_view attribute;
    std::optional<size_t> position;
  };

  bool is_module = false;
  Names parameters;
  /// Before PyTorch 1.6 there is no such list, and every other attribute that is a tensor is a buffer.
  std::optional<Names> buffers;
  /// Present when the class has a `__setstate__`, and its state is therefore not a dict of its attributes.
  std::optional<std::vector<Restored>> restored;
};

using ScriptClasses = std::unordered_map<std::string_view, ScriptClass>;

/// Finds the classes in one file of code, by name, in one pass. It follows the layout that PyTorch prints,
/// and passes over every other line.
ScriptClasses find_script_classes(std::string_view code);

}  // namespace tensorspan::pytorch
