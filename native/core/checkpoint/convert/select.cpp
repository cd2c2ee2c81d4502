#include "core/checkpoint/convert/select.h"

#include <utility>

#include "core/checkpoint/notes.h"
#include "core/checkpoint/rules.h"
#include "core/checkpoint/structure.h"
#include "core/value/references.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;

constexpr int64_t kDropped = -1;

size_t next_character(std::string_view text, size_t at) {
  do ++at;
  while (at < text.size() && (text[at] & 0xc0) == 0x80);
  return at;
}

/// Only the last star is ever tried again, so the time is at most the product of the lengths.
bool matches_whole(std::string_view pattern, std::string_view name) {
  size_t step = 0, at = 0, after_star = pattern.npos, star_end = 0;
  while (at < name.size()) {
    const bool has_step = step < pattern.size();
    if (has_step && pattern[step] == '*') {
      after_star = ++step;
      star_end = at;
    } else if (has_step && (pattern[step] == '?' || pattern[step] == name[at])) {
      at = pattern[step++] == '?' ? next_character(name, at) : at + 1;
    } else if (after_star != pattern.npos) {
      step = after_star;
      at = star_end = next_character(name, star_end);
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', step) == pattern.npos;
}

/// Patterns here are those of src/cli/pattern.ts. Without a wildcard, a pattern matches whole parts between dots or
/// slashes.
bool matches(std::string_view pattern, std::string_view name) {
  if (pattern.find_first_of("*?") != pattern.npos) return matches_whole(pattern, name);
  const auto is_edge = [&](size_t at) { return at >= name.size() || name[at] == '.' || name[at] == '/'; };
  for (size_t at = name.find(pattern); at != name.npos; at = name.find(pattern, at + 1)) {
    if ((at == 0 || is_edge(at - 1)) && is_edge(at + pattern.size())) return true;
  }
  return false;
}

std::vector<bool> match_any(const Index& index, std::span<const std::string> patterns,
                            std::span<const std::string> names) {
  std::vector<bool> is_matched(names.size());
  for (const std::string& pattern : patterns) {
    bool has_match = false;
    for (size_t at = 0; at < names.size(); ++at) {
      if (matches(pattern, names[at])) is_matched[at] = has_match = true;
    }
    if (has_match) continue;
    fail(Code::InvalidArgument, "Cannot convert ", index.path, ": the pattern ", quote(pattern), " matches no tensor.",
         names.empty() ? "" : " It has " + some_of(names) + ".");
  }
  return is_matched;
}

/// Whether a value had tensors, and whether any is left.
struct Fate {
  bool had = false;
  bool has = false;
  bool is_gone() const { return had && !has; }
};

Fate prune(Value& value) {
  if (value.is(Kind::Item)) return {true, value.integer != kDropped};
  Fate all;
  const size_t step = value.is(Kind::Dict) ? 2 : 1;
  std::vector<Value> kept;
  for (size_t at = 0; at < value.children.size(); at += step) {
    Value& child = value.children[at + step - 1];
    const Fate fate = prune(child);
    all = {all.had || fate.had, all.has || fate.has};
    if (fate.is_gone() && value.is(Kind::Dict)) continue;
    // A sequence keeps a null in the place of a removed child, so that the other children keep their positions and so
    // their names. A record's fields keep their kinds.
    if (fate.is_gone() && (!value.is(Kind::Record) || child.is(Kind::Item))) child = {};
    for (size_t half = 0; half < step; ++half) kept.push_back(std::move(value.children[at + half]));
  }
  value.children = std::move(kept);
  return all;
}

void clear_dropped(Value& value) {
  if (value.is(Kind::Item) && value.integer == kDropped) value = {};
  for (Value& child : value.children) clear_dropped(child);
}

/// A shared value may lie in a container that goes, and be mentioned in one that stays.
Fate prune_keeping_shared(Value& root) {
  Value before = root;
  clear_dropped(before);
  const Fate fate = prune(root);
  settle_references(root, SharedValues(before));
  return fate;
}

}  // namespace

Mentions number_mentions(const Index& index, Value& root) {
  std::vector<int64_t> positions;
  for_each_position(root, [&](int64_t& position) {
    positions.push_back(std::exchange(position, static_cast<int64_t>(positions.size())));
  });
  std::vector<std::string> names = name_items(root, positions.size()).names;
  if (root.is(Kind::Item)) names[0] = index.entries[static_cast<size_t>(positions[0])].name;
  return {std::move(positions), std::move(names)};
}

size_t select_items(const Index& index, Value& root, std::span<const std::string> include,
                    std::span<const std::string> exclude) {
  if (include.empty() && exclude.empty()) return 0;
  const Mentions mentions = number_mentions(index, root);
  const std::vector<bool> is_included = match_any(index, include, mentions.names);
  const std::vector<bool> is_excluded = match_any(index, exclude, mentions.names);
  size_t dropped = 0;
  for_each_position(root, [&](int64_t& mention) {
    const auto at = static_cast<size_t>(mention);
    const bool stays = (include.empty() || is_included[at]) && !is_excluded[at];
    mention = stays ? mentions.positions[at] : kDropped;
    dropped += !stays;
  });
  if (!prune_keeping_shared(root).has)
    fail(Code::InvalidArgument, "Cannot convert ", index.path, ": the patterns leave no tensor.");
  return dropped;
}

}  // namespace tensorspan
