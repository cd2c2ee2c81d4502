#include "core/formats/pytorch/programs/weights.h"

#include "core/checkpoint/rules.h"
#include "core/checkpoint/structure.h"
#include "core/value/references.h"

namespace tensorspan::pytorch {
namespace {

/// An index of the entries that `part` mentions, named by their places in it.
Index index_of_part(const Index& contents, Value part) {
  Naming naming = name_items(part, contents.entries.size());
  Index index;
  std::vector<int64_t> moved_to(contents.entries.size());
  for (const size_t position : naming.order) {
    moved_to[position] = std::ssize(index.entries);
    index.entries.emplace_back(contents.entries[position]).name = std::move(naming.names[position]);
  }
  for_each_position(part, [&](int64_t& position) { position = moved_to[static_cast<size_t>(position)]; });
  index.structure = std::move(part);
  return index;
}

}  // namespace

void detach_tensors(Value& state, std::vector<Entry>& entries) {
  if (state.is(Value::Kind::Item)) {
    state.origin = nullptr;
    entries[static_cast<size_t>(state.integer)].attributes = {};
  }
  if (!state.is(Value::Kind::Dict)) return;
  for (Value& child : state.children) detach_tensors(child, entries);
}

Index index_of_weights(const Index& contents, Value weights, Value constants, std::string_view what) {
  const SharedValues shared(*contents.structure);
  settle_references(weights, shared);
  std::vector<bool> is_weight(contents.entries.size());
  for_each_position(weights, [&](int64_t position) { is_weight[static_cast<size_t>(position)] = true; });

  Value others = Value::of(Value::Kind::Dict);
  Value names = Value::of(Value::Kind::List);
  for (size_t at = 0; at < constants.children.size(); at += 2) {
    Value& value = constants.children[at + 1];
    bool is_other = false;
    for_each_position(value, [&](int64_t position) { is_other |= !is_weight[static_cast<size_t>(position)]; });
    if (!is_other) continue;
    names.children.push_back(Value::from_text(step_to(constants, at)));
    others.children.push_back(std::move(constants.children[at]));
    others.children.push_back(std::move(value));
  }
  settle_references(others, shared);

  Index index = index_of_part(contents, std::move(weights));
  Index rest = index_of_part(contents, std::move(others));
  if (index.entries.empty() && rest.entries.empty()) fail(Code::Format, "it is ", what, " that holds no weights.");
  if (index.entries.empty()) return rest;
  if (rest.entries.empty()) return index;
  undo_rules(rest);
  index.constants = std::make_shared<const Index>(std::move(rest));
  index.metadata.append(std::string(kConstantsKey), std::move(names));
  return index;
}

Index read_weights(Graph& graph, NamedTensors tensors, std::string_view what) {
  const Graph::Ref weights = graph.add_container(Pickle::Kind::Dict, std::move(tensors.weights));
  const Graph::Ref constants = graph.add_container(Pickle::Kind::Dict, std::move(tensors.constants));
  Index contents = graph.read(graph.add_container(Pickle::Kind::Tuple, {weights, constants}));
  std::vector<Value>& halves = contents.structure->children;
  for (Value& half : halves) {
    if (!half.is(Value::Kind::Dict)) fail(Code::Format, "two of its tensors have one name.");
    detach_tensors(half, contents.entries);
  }
  return index_of_weights(contents, halves[0], halves[1], what);
}

}  // namespace tensorspan::pytorch
