#include "core/checkpoint/convert/choice.h"

#include <algorithm>

#include "core/checkpoint/convert/module_versions.h"
#include "core/checkpoint/convert/optimizer_state.h"
#include "core/checkpoint/convert/root.h"
#include "core/checkpoint/convert/select.h"
#include "core/checkpoint/module_state.h"
#include "core/checkpoint/read/read.h"
#include "core/checkpoint/rules.h"

namespace tensorspan {
namespace {

/// Puts the source's path before the message fragment that `work` throws.
template <typename Work>
auto on_source(const Index& index, Work&& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(error.code(), "Cannot convert ", index.path, ": ", error.what());
  }
}

/// The whole structure, in which tied entries are one item.
Value whole_structure(const Index& index) {
  // A bare array loads as a tensor, but converts as its one named entry.
  Value root = index.format->is_bare_array()
                   ? Value::of(Value::Kind::Dict, {Value::from_text(index.entries.at(0).name), Value::from_item(0)})
                   : structure_of(index);
  const auto original = [&](size_t position) { return index.entries[position].alias_of.value_or(position); };
  std::vector<bool> is_mentioned(index.entries.size());
  for_each_position(root, [&](int64_t& position) {
    position = static_cast<int64_t>(original(static_cast<size_t>(position)));
    is_mentioned[static_cast<size_t>(position)] = true;
  });
  for (size_t position = 0; position < index.entries.size(); ++position) {
    if (is_mentioned[original(position)]) continue;
    fail(Code::Unsupported, "Cannot convert ", index.path, ": its tensor ", quote(index.entries[position].name),
         " has no place in its structure, and would be lost.");
  }
  return root;
}

/// Applies the options root, include and exclude.
Choice narrow(const Index& index, const ConvertOptions& options, Notes& notes) {
  Choice choice{whole_structure(index)};
  // These options go by each name of a tensor.
  if (options.root || options.changes_names() || !options.include.empty() || !options.exclude.empty())
    copy_shared_items(choice.root);
  const size_t count = index.entries.size();
  const bool may_change = options.dtype || options.quantize;
  choice.is_left_alone =
      may_change && options.include.empty() ? find_optimizer_state(choice.root, count) : std::vector<bool>(count);
  choice.is_detached.resize(count);

  std::optional<std::string> path = options.root;
  if (!path && options.changes_names() && is_module(choice.root)) {
    path = "";
    notes.add("module", "The source is a module, of which only the state_dict() is written");
  }
  if (path) {
    Subtree subtree = on_source(index, [&] { return find_subtree(choice.root, *path); });
    choice.root = std::move(subtree.value);
    for (const size_t position : subtree.detached) choice.is_detached[position] = true;
    // A root inside the optimizer state selects it.
    bool is_all_state = !path->empty();
    for_each_position(choice.root, [&](int64_t at) { is_all_state &= choice.is_left_alone[static_cast<size_t>(at)]; });
    if (is_all_state) choice.is_left_alone.assign(count, false);
  }
  choice.excluded = select_items(index, choice.root, options.include, options.exclude);
  return choice;
}

void rename(const Index& index, const ConvertOptions& options, Value& root) {
  const Mentions mentions = number_mentions(index, root);
  if (options.new_names && options.new_names->size() != mentions.names.size())
    fail(Code::InvalidArgument, "it has ", mentions.names.size(), " names, not ", options.new_names->size(), ".");
  const auto& names = options.new_names ? *options.new_names : mentions.names;
  const Value before = root;
  rename_items(root, mentions.names, apply_rename_rules(options.rename, names));
  follow_renamed_modules(before, root);
  settle_references(root, SharedValues(before));
  for_each_position(root, [&](int64_t& mention) { mention = mentions.positions[static_cast<size_t>(mention)]; });
}

void untie(const Index& index, const ConvertOptions& options, Choice& choice) {
  const Mentions mentions = number_mentions(index, choice.root);
  std::vector<bool> is_met(index.entries.size());
  for_each_position(choice.root, [&](int64_t& item) {
    const auto mention = static_cast<size_t>(item);
    item = mentions.positions[mention];
    const auto position = static_cast<size_t>(item);
    const bool is_first = !is_met[position];
    is_met[position] = true;
    if (is_first || (options.keeps_tie && options.keeps_tie(index.entries[position]))) return;
    if (!choice.untied_index) choice.untied_index = index;
    item = std::ssize(choice.untied_index->entries);
    choice.untied_index->entries.push_back(index.entries[position]);
    choice.untied.push_back(mentions.names[mention]);
    choice.is_left_alone.push_back(choice.is_left_alone[position]);
    choice.is_detached.push_back(choice.is_detached[position]);
  });
}

}  // namespace

std::optional<Index> take_constants(const Index& index, ConvertOptions& options) {
  if (!index.constants || options.root != kConstantsKey) return {};
  options.root.reset();
  Index constants = *index.constants;
  constants.path = index.path;
  constants.first_file = index.first_file;
  constants.format = index.format;
  constants.version = index.version;
  return constants;
}

Choice choose_tensors(const Index& index, const ConvertOptions& options, Notes& notes) {
  if (index.constants) {
    const std::string message = "These tensors are no part of the state_dict(), and are left out. The root " +
                                quote(kConstantsKey) + " converts them";
    for (const Value& name : index.metadata.find(kConstantsKey)->children) notes.add("constants", message, name.text);
  }
  Choice choice = narrow(index, options, notes);
  if (options.new_names || !options.rename.empty()) on_source(index, [&] { rename(index, options, choice.root); });
  if (options.untie.value_or(false)) untie(index, options, choice);
  return choice;
}

Value names_to_rename(const Index& index, ConvertOptions options) {
  if (const std::optional<Index> constants = take_constants(index, options))
    return names_to_rename(*constants, options);
  options.new_names.emplace();
  Notes unused;
  Choice choice = narrow(index, options, unused);
  Value names = Value::of(Value::Kind::List);
  for (std::string& name : number_mentions(index, choice.root).names)
    names.children.push_back(Value::from_text(std::move(name)));
  return names;
}

}  // namespace tensorspan
