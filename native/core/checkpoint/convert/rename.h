#pragma once

#include <span>

#include "core/value/value.h"

/// The option rename. Both functions throw message fragments.
namespace tensorspan {

/// `from` is a name, the start of names, or a pattern with `*`. docs/converting.md has the rules.
struct RenameRule {
  std::string from;
  std::string to;
};

/// Gives each name as the longest rule that matches it would have it. Throws for a rule that matches none.
std::vector<std::string> apply_rename_rules(std::span<const RenameRule> rules, std::span<const std::string> names);

/// Changes the keys of `root` so that its items, which are numbered depth first and have `old_names`, get `new_names`.
/// The nesting and the plain values stay as far as those names allow. Throws if two names become one.
void rename_items(Value& root, std::span<const std::string> old_names, std::span<const std::string> new_names);

}  // namespace tensorspan
