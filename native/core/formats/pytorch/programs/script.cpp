#include "core/formats/pytorch/programs/script.h"

#include <algorithm>
#include <utility>

#include "core/formats/pytorch/programs/programs.h"

namespace tensorspan::pytorch {
namespace {

/// What visiting a value counts for, besides its name.
constexpr uint64_t kVisitSize = 32;

bool is_script_tensor(const Pickle& pickle, Pickle::Ref ref) {
  return pickle.callee_of(ref).starts_with("torch._utils._rebuild_");
}

void check_script_depth(size_t depth) {
  if (depth > kMaxValueDepth) fail(Code::Format, "its values are nested over ", kMaxValueDepth, " deep.");
}

using Attributes = std::vector<std::pair<std::string_view, Pickle::Ref>>;

Attributes attributes_in(const Pickle& pickle, Pickle::Ref ref, const ScriptClass& type) {
  const Pickle::Node& state = pickle[ref];
  Attributes attributes;
  if (!type.restored) {
    if (!state.is(Pickle::Kind::Dict)) fail(Code::Format, "the attributes of one of its modules are no dict.");
    for (size_t at = 0; at < state.children.size(); at += 2)
      attributes.emplace_back(pickle[state.children[at]].text, state.children[at + 1]);
    return attributes;
  }
  const bool is_sequence = state.is(Pickle::Kind::Tuple) || state.is(Pickle::Kind::List);
  for (const auto& [attribute, position] : *type.restored) {
    if (!position) attributes.emplace_back(attribute, ref);
    if (position && is_sequence && *position < state.children.size())
      attributes.emplace_back(attribute, state.children[*position]);
  }
  return attributes;
}

}  // namespace

ScriptNamer::ScriptNamer(Graph& graph, std::string code_folder)
    : graph_(graph),
      code_folder_(std::move(code_folder)),
      expected_code_(graph.members().expect(
          [&](std::string_view name) { return name.starts_with(code_folder_) && name.ends_with(".py"); })) {}

/// Null unless `ref` is a module.
const ScriptClass* ScriptNamer::class_of(Ref ref) {
  const std::string_view name = graph_.pickle().callee_of(ref);
  // The classes of `torch.classes` are written in C++.
  if (!name.starts_with("__torch__.") || name.starts_with("__torch__.torch.classes.")) return nullptr;
  const size_t dot = name.rfind('.');
  std::string path(name.substr(0, dot));
  std::ranges::replace(path, '.', '/');
  const auto [file, is_new] = classes_.try_emplace(code_folder_ + path + ".py");
  if (is_new) file->second = find_script_classes(graph_.read_member(file->first));
  const auto found = file->second.find(name.substr(dot + 1));
  if (found == file->second.end())
    fail(Code::Format, "its member ", quote(file->first), " does not declare the class ", quote(name), ".");
  return found->second.is_module ? &found->second : nullptr;
}

void ScriptNamer::add(Ref tensor, std::string name, std::vector<Ref>& found) {
  // A sparse tensor has the number of its layout, its shape and `requires_grad` first, which is not Python's order.
  const std::span<const Ref> args = graph_.pickle().args_of(tensor);
  if (graph_.pickle().callee_of(tensor) == "torch._utils._rebuild_sparse_tensor" && args.size() >= 6 &&
      graph_[args[0]].is(Pickle::Kind::Int)) {
    std::vector<Ref> fields(args.begin() + 3, args.end() - 1);
    fields.push_back(args[1]);
    const Ref layout = graph_.add_text(graph_[args[0]].integer == 1 ? "torch.sparse_coo" : "torch.sparse_csr");
    graph_.replace(tensor, graph_.add_call("torch._utils._rebuild_sparse_tensor",
                                           {layout, graph_.add_container(Pickle::Kind::Tuple, std::move(fields))}));
  }
  found.push_back(graph_.add_text(std::move(name)));
  found.push_back(tensor);
}

void ScriptNamer::gather(Ref ref, const std::string& path, size_t depth, std::vector<Ref>& found) {
  graph_.charge(kVisitSize + path.size());
  const Pickle::Node& node = graph_[ref];
  if (node.children.empty() || node.is(Pickle::Kind::Persistent) || !gathered_.insert(ref).second) return;
  if (is_script_tensor(graph_.pickle(), ref)) return add(ref, path, found);
  check_script_depth(depth);
  if (node.is(Pickle::Kind::Object)) return gather(node.children[Pickle::kState], path, depth + 1, found);
  const size_t step = node.is(Pickle::Kind::Dict) ? 2 : 1;
  for (size_t at = 0; at < node.children.size(); at += step) {
    const Ref child = node.children[at + step - 1];
    if (graph_[child].children.empty()) continue;
    const Pickle::Node& key = graph_[step == 2 ? node.children[at] : Pickle::kAbsent];
    const std::string name = key.is(Pickle::Kind::Text)  ? std::string(key.text)
                             : key.is(Pickle::Kind::Int) ? std::to_string(key.integer)
                                                         : std::to_string(at / step);
    gather(child, path + "." + name, depth + 1, found);
  }
}

void ScriptNamer::visit_module(Ref module, const std::string& prefix, size_t depth) {
  check_script_depth(depth);
  const ScriptClass& type = *class_of(module);
  const Ref state = graph_[module].children[Pickle::kState];
  graph_.charge(kVisitSize * (1 + (type.restored ? type.restored->size() : 0)) + prefix.size());
  const Attributes attributes = attributes_in(graph_.pickle(), state, type);

  Attributes parameters, buffers, modules, others;
  for (const auto& attribute : attributes) {
    const auto& [name, value] = attribute;
    graph_.charge(kVisitSize + name.size());
    const bool is_tensor = is_script_tensor(graph_.pickle(), value);
    Attributes& group = is_tensor && type.parameters.contains(name)                    ? parameters
                        : is_tensor && (!type.buffers || type.buffers->contains(name)) ? buffers
                        : class_of(value) != nullptr                                   ? modules
                                                                                       : others;
    if (!graph_[value].children.empty()) group.push_back(attribute);
  }
  for (const Attributes* group : {&parameters, &buffers}) {
    for (const auto& [name, value] : *group) add(value, prefix + std::string(name), tensors_.weights);
  }
  if (type.restored) {
    // Where only running `__setstate__` would give a weight, what it is given takes that weight's place.
    const bool lacks_weights =
        parameters.size() < type.parameters.size() || (type.buffers && buffers.size() < type.buffers->size());
    for (const Attributes* group : {&parameters, &buffers, &modules}) {
      for (const auto& [name, value] : *group) gathered_.insert(value);
    }
    gather(state, prefix + "__getstate__", depth + 1, lacks_weights ? tensors_.weights : tensors_.constants);
  } else {
    for (const auto& [name, value] : others) gather(value, prefix + std::string(name), depth + 1, tensors_.constants);
  }
  for (const auto& [name, value] : modules) visit_module(value, prefix + std::string(name) + ".", depth + 1);
}

NamedTensors ScriptNamer::name(Ref module, Ref constants) {
  if (class_of(module) == nullptr) fail(Code::Format, "it is laid out as TorchScript, but holds no module.");
  visit_module(module, "", 0);
  const std::vector<Ref>& values = graph_[constants].children;
  for (size_t at = 0; at < values.size(); ++at)
    gather(values[at], "CONSTANTS.c" + std::to_string(at), 0, tensors_.constants);
  return std::exchange(tensors_, {});
}

Index read_script(const zip::Archive& archive, const std::string& folder) {
  Graph graph(archive, folder);
  const Graph::Ref module = graph.add_pickle("data.pkl", [](const std::string& key) { return "data/" + key; });
  const Graph::Ref constants =
      graph.add_pickle("constants.pkl", [](const std::string& key) { return "constants/" + key; });
  return read_weights(graph, ScriptNamer(graph, "code/").name(module, constants), "a TorchScript program");
}

}  // namespace tensorspan::pytorch
