#include "core/formats/pytorch/programs/script_classes.h"

#include <algorithm>
#include <charconv>

namespace tensorspan::pytorch {
namespace {

/// Removes `start` and `end` from `text`, if it has both.
bool unwrap(std::string_view& text, std::string_view start, std::string_view end = "") {
  if (text.size() < start.size() + end.size() || !text.starts_with(start) || !text.ends_with(end)) return false;
  text = text.substr(start.size(), text.size() - start.size() - end.size());
  return true;
}

/// Takes the text up to `separator`, or all of it.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + separator.size()));
  return head;
}

/// PyTorch prints each name as `"name", `, and escapes nothing.
ScriptClass::Names names_in(std::string_view list) {
  ScriptClass::Names names;
  while (unwrap(list, "\"")) names.insert(take_until(list, "\", "));
  return names;
}

/// Follows the plain assignments of a `__setstate__`, such as `a, b, = state` and `self.weight = (state)[0]`.
class StateFollower {
 public:
  explicit StateFollower(std::string_view state) { places_[state] = std::nullopt; }

  void follow(std::string_view statement, std::vector<ScriptClass::Restored>& restored) {
    std::string_view target = take_until(statement, " = ");
    const std::optional<Place> place = place_of(statement);
    if (!place) return;
    if (unwrap(target, "self.")) return restored.push_back({target, *place});
    if (!target.ends_with(',')) return void(places_[target] = *place);
    target.remove_suffix(1);
    for (size_t position = 0; !*place && !target.empty(); ++position) places_[take_until(target, ", ")] = position;
  }

 private:
  /// A position in the state, or nothing for the whole state.
  using Place = std::optional<size_t>;

  std::optional<Place> place_of(std::string_view expression) const {
    // This changes how the values lie in memory, and not what they are.
    unwrap(expression, "torch.to_mkldnn(", ")");
    const bool is_indexed = unwrap(expression, "(", "]");
    const auto known = places_.find(is_indexed ? take_until(expression, ")[") : expression);
    if (known == places_.end()) return {};
    if (!is_indexed) return std::optional<Place>(std::in_place, known->second);
    size_t position = 0;
    const auto [end, error] = std::from_chars(expression.data(), expression.data() + expression.size(), position);
    if (known->second || error != std::errc{} || end != expression.data() + expression.size()) return {};
    return Place(position);
  }

  std::unordered_map<std::string_view, Place> places_;
};

}  // namespace

ScriptClasses find_script_classes(std::string_view code) {
  ScriptClasses classes;
  ScriptClass* current = nullptr;
  std::optional<StateFollower> follower;
  while (!code.empty()) {
    std::string_view line = take_until(code, "\n");
    if (unwrap(line, "    ")) {
      if (follower) follower->follow(line, *current->restored);
      continue;
    }
    follower.reset();
    if (!unwrap(line, "  ")) {
      current = unwrap(line, "class ", ":") ? &classes[line.substr(0, line.find('('))] : nullptr;
      if (current != nullptr) current->is_module = line.ends_with("(Module)");
    } else if (current == nullptr) {
      continue;
    } else if (unwrap(line, "__parameters__ = [")) {
      current->parameters = names_in(line);
    } else if (unwrap(line, "__buffers__ = [")) {
      current->buffers = names_in(line);
    } else if (line.starts_with("def __setstate__(")) {
      current->restored.emplace();
      // Each parameter after `self` has a line of its own.
      std::string_view parameter = take_until(code, "\n");
      unwrap(parameter, "    ");
      follower.emplace(take_until(parameter, ":"));
    }
  }
  return classes;
}

}  // namespace tensorspan::pytorch
