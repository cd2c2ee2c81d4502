#include "core/checkpoint/convert/rename.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "core/checkpoint/notes.h"
#include "core/checkpoint/rules.h"
#include "core/checkpoint/structure.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;

/// Whether the first `length` bytes of `name` end between its parts, so that "layers.1" is no start of "layers.10".
bool is_whole_start(std::string_view name, size_t length) {
  if (length == 0 || length == name.size()) return true;
  return std::string_view("./_-:").find(name[length - 1]) != name.npos || name[length] == '.' || name[length] == '/';
}

std::string with_new_start(std::string_view name, const RenameRule& rule) {
  std::string_view rest = name.substr(rule.from.size());
  const bool starts_with_separator = rest.starts_with('.') || rest.starts_with('/');
  if (starts_with_separator && !rule.from.empty() && (rule.to.empty() || rule.to.back() == rest[0]))
    rest.remove_prefix(1);
  return rule.to + std::string(rest);
}

/// What each star of `pattern` stands for, with the earlier stars as short as they can be.
std::optional<std::vector<std::string_view>> match_stars(std::string_view pattern, std::string_view name) {
  const std::string_view head = pattern.substr(0, pattern.find('*'));
  const std::string_view tail = pattern.substr(pattern.rfind('*') + 1);
  if (name.size() < head.size() + tail.size() || !name.starts_with(head) || !name.ends_with(tail)) return {};
  name = name.substr(head.size(), name.size() - head.size() - tail.size());
  pattern = pattern.substr(head.size() + 1, pattern.size() - head.size() - tail.size() - 1);
  std::vector<std::string_view> runs;
  while (!pattern.empty()) {
    const std::string_view text = pattern.substr(0, pattern.find('*'));
    const size_t at = name.find(text);
    if (at == name.npos) return {};
    runs.push_back(name.substr(0, at));
    name.remove_prefix(at + text.size());
    pattern.remove_prefix(text.size() + 1);
  }
  runs.push_back(name);
  return runs;
}

std::string fill_stars(std::string_view pattern, std::span<const std::string_view> runs) {
  std::string name;
  size_t next = 0;
  for (const char letter : pattern) letter == '*' ? name.append(runs[next++]) : name.append(1, letter);
  return name;
}

[[noreturn]] void refuse_idle_rule(const RenameRule& rule, std::span<const std::string> names) {
  const auto inside =
      std::ranges::find_if(names, [&](const std::string& name) { return name.find(rule.from) != name.npos; });
  if (inside == names.end()) {
    fail(Code::InvalidArgument, "the rule to rename ", quote(rule.from), " matches no tensor.",
         names.empty() ? "" : " It has " + some_of(names) + ".");
  }
  fail(Code::InvalidArgument, "the rule to rename ", quote(rule.from),
       " matches no tensor, since a rule is for whole parts at the start of a name. To change it in ", quote(*inside),
       " too, rename ", quote("*" + rule.from + "*"), " to ", quote("*" + rule.to + "*"), ".");
}

/// Makes the text keys of `dict` distinct, by joining the dicts that have come under one.
void join_renamed_keys(Value& dict, const std::string& prefix) {
  std::vector<Value> children;
  std::unordered_map<std::string, size_t> places;
  std::set<size_t> joined;
  for (size_t at = 0; at < dict.children.size(); at += 2) {
    Value& key = dict.children[at];
    Value& value = dict.children[at + 1];
    const size_t place =
        key.is(Kind::Text) ? places.try_emplace(key.text, children.size()).first->second : children.size();
    if (place == children.size()) {
      children.push_back(std::move(key));
      children.push_back(std::move(value));
    } else if (Value& first = children[place + 1]; first.is(Kind::Dict) && value.is(Kind::Dict)) {
      std::ranges::move(value.children, std::back_inserter(first.children));
      joined.insert(place);
    } else {
      fail(Code::InvalidArgument, "the option rename would give two values the name ", quote(prefix + key.text), ".");
    }
  }
  for (const size_t place : joined) join_renamed_keys(children[place + 1], prefix + children[place].text + ".");
  dict.children = std::move(children);
}

class Renamer {
 public:
  /// A value that has left its container, with its whole new name.
  struct Moved {
    std::string name;
    Value value;
  };

  Renamer(std::span<const std::string> old_names, std::span<const std::string> new_names)
      : old_names_(old_names), new_names_(new_names) {}

  /// The names under `container` start with `prefix`. Returns the values that it can no longer hold. As in a selection,
  /// those leave a null in a sequence.
  std::vector<Moved> rearrange(Value& container, const std::string& prefix) const {
    const bool is_dict = container.is(Kind::Dict);
    const size_t step = is_dict ? 2 : 1;
    std::vector<Value> kept;
    std::vector<Moved> leaving;
    for (size_t at = 0; at < container.children.size(); at += step) {
      Value& child = container.children[at + step - 1];
      std::vector<Moved> moved;
      bool is_gone = false;
      if (is_renamed(child)) {
        const std::string path = prefix + step_to(container, at);
        std::optional<std::string> name =
            container.is(Kind::Record) && !child.is(Kind::Item) ? std::nullopt : new_name_of(child, path);
        if (name) {
          moved.push_back({std::move(*name), std::exchange(child, {})});
        } else {
          moved = rearrange(child, path + ".");
        }
        is_gone = is_dict && (name || child.children.empty());
      }
      for (size_t half = 0; half < step && !is_gone; ++half) kept.push_back(std::move(container.children[at + half]));
      for (Moved& each : moved) {
        if (is_dict && each.name.starts_with(prefix)) {
          kept.push_back(Value::from_text(each.name.substr(prefix.size())));
          kept.push_back(std::move(each.value));
        } else {
          leaving.push_back(std::move(each));
        }
      }
    }
    container.children = std::move(kept);
    if (is_dict) join_renamed_keys(container, prefix);
    return leaving;
  }

 private:
  bool is_renamed(const Value& value) const {
    const auto at = static_cast<size_t>(value.integer);
    if (value.is(Kind::Item)) return old_names_[at] != new_names_[at];
    return std::ranges::any_of(value.children, [&](const Value& child) { return is_renamed(child); });
  }

  /// A container has a new name if all its items keep what their names have after its `path`, behind one new start.
  std::optional<std::string> new_name_of(const Value& value, const std::string& path) const {
    if (value.is(Kind::Item)) return new_names_[static_cast<size_t>(value.integer)];
    std::optional<std::string_view> start;
    bool is_common = true;
    for_each_position(value, [&](int64_t item) {
      const std::string_view name = new_names_[static_cast<size_t>(item)];
      const std::string_view old_name = old_names_[static_cast<size_t>(item)];
      const std::string_view rest = old_name.substr(std::min(path.size(), old_name.size()));
      is_common = is_common && name.size() > rest.size() && name.ends_with(rest);
      if (!is_common) return;
      if (!start) start = name.substr(0, name.size() - rest.size());
      is_common = *start == name.substr(0, name.size() - rest.size());
    });
    return is_common ? std::optional(std::string(*start)) : std::nullopt;
  }

  std::span<const std::string> old_names_;
  std::span<const std::string> new_names_;
};

}  // namespace

std::vector<std::string> apply_rename_rules(std::span<const RenameRule> rules, std::span<const std::string> names) {
  // There may be a rule for each tensor, so the starts of a name are looked up.
  std::unordered_map<std::string_view, size_t> by_start;
  std::set<size_t> lengths;
  std::vector<size_t> starred;
  for (size_t at = 0; at < rules.size(); ++at) {
    const auto& [from, to] = rules[at];
    if (!by_start.try_emplace(from, at).second) fail(Code::InvalidArgument, "two rules rename ", quote(from), ".");
    const auto stars = std::ranges::count(from, '*');
    if (stars > 0 && std::ranges::count(to, '*') > stars)
      fail(Code::InvalidArgument, "the new name ", quote(to), " has more stars than ", quote(from), ".");
    stars > 0 ? starred.push_back(at) : void(lengths.insert(from.size()));
  }
  std::vector<bool> has_matched(rules.size());
  std::vector<std::string> renamed(names.begin(), names.end());
  for (size_t at = 0; at < names.size(); ++at) {
    const std::string_view name = names[at];
    size_t longest = 0;
    for (const size_t length : lengths) {
      if (length > name.size()) break;
      const auto rule = is_whole_start(name, length) ? by_start.find(name.substr(0, length)) : by_start.end();
      if (rule == by_start.end()) continue;
      has_matched[rule->second] = true;
      renamed[at] = with_new_start(name, rules[rule->second]);
      longest = length;
    }
    for (const size_t rule : starred) {
      const auto runs = match_stars(rules[rule].from, name);
      if (!runs) continue;
      has_matched[rule] = true;
      if (rules[rule].from.size() <= longest) continue;
      renamed[at] = fill_stars(rules[rule].to, *runs);
      longest = rules[rule].from.size();
    }
  }
  for (size_t at = 0; at < rules.size(); ++at) {
    if (!has_matched[at]) refuse_idle_rule(rules[at], names);
  }
  return renamed;
}

void rename_items(Value& root, std::span<const std::string> old_names, std::span<const std::string> new_names) {
  if (std::ranges::equal(old_names, new_names)) return;
  std::unordered_map<std::string_view, size_t> taken;
  for (size_t at = 0; at < new_names.size(); ++at) {
    if (new_names[at].empty() && !old_names[at].empty())
      fail(Code::InvalidArgument, "the option rename would leave ", quote(old_names[at]), " with no name.");
    if (const auto [first, is_new] = taken.try_emplace(new_names[at], at); !is_new) {
      fail(Code::InvalidArgument, "the option rename would give both ", quote(old_names[first->second]), " and ",
           quote(old_names[at]), " the name ", quote(new_names[at]), ". To leave one out, use the option exclude.");
    }
  }
  if (root.is(Kind::Item)) {
    root = Value::of(Kind::Dict, {Value::from_text(new_names[0]), std::move(root)});
    return;
  }
  // Only a dict can take any name.
  if (!root.is(Kind::Dict) && !root.is(Kind::Record)) {
    Value dict = Value::of(Kind::Dict);
    for (size_t at = 0; at < root.children.size(); ++at) dict.append(step_to(root, at), std::move(root.children[at]));
    root = std::move(dict);
  }
  if (const auto left = Renamer(old_names, new_names).rearrange(root, ""); !left.empty()) {
    fail(Code::InvalidArgument, "it is one ", quote(root.text), ", which has no place for the name ",
         quote(left[0].name), ". Choose a part of it with the option root.");
  }
}

}  // namespace tensorspan
