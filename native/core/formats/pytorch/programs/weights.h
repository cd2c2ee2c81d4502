#pragma once

#include "core/formats/pytorch/programs/graph.h"

namespace tensorspan::pytorch {

/// The names and tensors of a program in turn, as the children of a dict have them.
struct NamedTensors {
  /// What `state_dict()` has.
  std::vector<Graph::Ref> weights;
  std::vector<Graph::Ref> constants;
};

/// Leaves out of a state dict what `state_dict()` does not give: which tensors were parameters, and their attributes.
void detach_tensors(Value& state, std::vector<Entry>& entries);

/// The index of `weights`, with the rest of `constants`, which is a dict, as its constants. Both are parts of
/// `contents`. A program with no weights, as a frozen one is, has its constants in their place. `what` names the
/// program for the message fragment that one with no tensor gets.
Index index_of_weights(const Index& contents, Value weights, Value constants, std::string_view what);

/// The same from a graph.
Index read_weights(Graph& graph, NamedTensors tensors, std::string_view what);

}  // namespace tensorspan::pytorch
