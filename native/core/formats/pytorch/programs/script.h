#pragma once

#include "core/formats/pytorch/programs/script_classes.h"
#include "core/formats/pytorch/programs/weights.h"

namespace tensorspan::pytorch {

/// Names the tensors of TorchScript's modules. A module's pickle has its attributes, and only the code of its class
/// says which of them are parameters and buffers. The methods throw message fragments.
class ScriptNamer {
 public:
  using Ref = Graph::Ref;

  /// `code_folder` is the folder of the members that have the code, with its slash.
  ScriptNamer(Graph& graph, std::string code_folder);

  /// `constants` is the tuple that the code knows as `CONSTANTS`.
  NamedTensors name(Ref module, Ref constants);

 private:
  const ScriptClass* class_of(Ref ref);
  void visit_module(Ref module, const std::string& prefix, size_t depth);
  /// Adds each tensor under `ref` to `found`, by its path.
  void gather(Ref ref, const std::string& path, size_t depth, std::vector<Ref>& found);
  void add(Ref tensor, std::string name, std::vector<Ref>& found);

  Graph& graph_;
  std::string code_folder_;
  ExpectedReads expected_code_;
  /// By the name of the member.
  std::unordered_map<std::string, ScriptClasses> classes_;
  std::unordered_set<Ref> gathered_;
  NamedTensors tensors_;
};

}  // namespace tensorspan::pytorch
