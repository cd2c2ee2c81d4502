// The archives of torch.package: pickles under names of the user's choice, among source files and other resources. The
// pickles share the storages in .data/.
#include <algorithm>

#include "core/checkpoint/module_state.h"
#include "core/checkpoint/rules.h"
#include "core/formats/pytorch/programs/programs.h"
#include "core/formats/pytorch/programs/script.h"
#include "core/value/references.h"

namespace tensorspan::pytorch {
namespace {

constexpr std::string_view kStorageSuffix = ".storage";

class PackageReader {
 public:
  PackageReader(const zip::Archive& archive, const std::string& folder) : graph_(archive, folder) {}

  /// The structure is a dict of the package's pickles, by the names of their members.
  Index read() {
    const auto is_resource = [](std::string_view name) {
      return !name.starts_with(".data/") && !name.ends_with(".py");
    };
    const ExpectedReads expected =
        graph_.members().expect([&](std::string_view name) { return is_resource(name) && name.ends_with(".pkl"); });
    std::vector<Graph::Ref> pairs;
    for (const std::string_view name : graph_.members().names()) {
      std::optional<Pickle> pickle = is_resource(name) ? pickle_in(std::string(name)) : std::nullopt;
      if (!pickle) continue;
      pairs.push_back(graph_.add_text(std::string(name)));
      pairs.push_back(graph_.add_pickle(std::move(*pickle), [&](const std::string& key) { return storage_of(key); }));
    }
    const size_t count = graph_.pickle().nodes.size();
    for (Graph::Ref ref = 0; ref < count; ++ref) restore_call(ref);
    check_storages_are_used();
    return graph_.read(graph_.add_container(Pickle::Kind::Dict, std::move(pairs)));
  }

 private:
  /// Nothing marks a resource as a pickle, and `save_binary` may have written any bytes.
  std::optional<Pickle> pickle_in(const std::string& name) {
    const Members& members = graph_.members();
    if (members.archive().read_start(members.get(name), 1) != "\x80") return {};
    try {
      return read_pickle(graph_.read_member(name));
    } catch (const Error& error) {
      if (error.code() != Code::Format || std::string_view(error.what()).starts_with("Cannot read ")) throw;
      if (unread_.empty()) unread_ = " Its member " + quote(name) + " cannot be read: " + error.what();
      return {};
    }
  }

  /// PyTorch 1.7 had the storages in data/, and TorchScript's keys come with the suffix.
  std::string storage_of(const std::string& key) const {
    if (graph_.members().find(".data/extern_modules") == nullptr) return "data/" + key;
    return ".data/" + key + std::string(key.ends_with(kStorageSuffix) ? "" : kStorageSuffix);
  }

  /// A storage that no pickle mentions belongs to one that was taken for another resource.
  void check_storages_are_used() const {
    for (const std::string_view name : graph_.members().names()) {
      if (name.starts_with(".data/") && name.ends_with(kStorageSuffix) && !graph_.has_storage(std::string(name)))
        fail(Code::Format, "it is a torch.package, and none of its pickles has the storage ", quote(name), ".",
             unread_);
    }
  }

  /// An object with a `__reduce_package__`, as the modules of torch.fx and TorchScript have, is a persistent id that
  /// ends with a function and its arguments.
  void restore_call(Graph::Ref ref) {
    if (!graph_[ref].is(Pickle::Kind::Persistent)) return;
    const Graph::Ref id = graph_[ref].children[0];
    const Pickle::Node& fields = graph_[id];
    if (!fields.is(Pickle::Kind::Tuple) || fields.children.size() < 3) return;
    const std::string_view callee = graph_.pickle().name_of(fields.children.end()[-2]);
    const Pickle::Node& args = graph_[fields.children.back()];
    if (graph_[fields.children[0]].text != "reduce_package" || callee.empty() || !args.is(Pickle::Kind::Tuple)) return;
    const bool is_script = callee == "torch.jit._script.unpackage_script_module" && args.children.size() == 1;
    graph_.replace(ref, is_script ? script_module(std::string(graph_[args.children[0]].text))
                                  : graph_.add_call(callee, args.children));
  }

  /// Makes the record that an ordinary module with the same `state_dict()` would have.
  Graph::Ref script_module(const std::string& id) {
    graph_.charge(id.size());
    if (const auto known = scripts_.find(id); known != scripts_.end()) return known->second;
    const auto add_part = [&](const char* name) {
      return graph_.add_pickle(".data/ts_code/" + id + name, [&](const std::string& key) { return storage_of(key); });
    };
    if (!namer_) namer_.emplace(graph_, ".data/ts_code/code/");
    const Graph::Ref module = add_part("/data.pkl");
    NamedTensors tensors = namer_->name(module, add_part("/constants.pkl"));
    std::vector<Graph::Ref> attributes = std::move(tensors.constants);
    attributes.insert(attributes.end(),
                      {graph_.add_text("_parameters"), graph_.add_container(Pickle::Kind::Dict, tensors.weights),
                       graph_.add_text("_modules"), graph_.add_container(Pickle::Kind::Dict, {})});
    return scripts_[id] = graph_.add_call("torch.jit._script.RecursiveScriptModule", {},
                                          graph_.add_container(Pickle::Kind::Dict, std::move(attributes)));
  }

  Graph graph_;
  std::optional<ScriptNamer> namer_;
  std::unordered_map<std::string, Graph::Ref> scripts_;
  /// A sentence on the first resource that starts as a pickle, but is none.
  std::string unread_;
};

void replace_modules(Value& value, const SharedValues& shared, std::vector<Entry>& entries) {
  if (is_module(value)) {
    value = state_dict_of(value, shared);
    return detach_tensors(value, entries);
  }
  for (Value& child : value.children) replace_modules(child, shared, entries);
}

/// Turns a path through the records of modules into one through their attributes.
std::string attribute_path(std::string name) {
  for (const std::string_view step : {".state._modules.", ".state._buffers.", ".state."}) {
    std::string shorter;
    for (std::string_view rest = name; !rest.empty();) {
      const size_t at = rest.find(step);
      shorter.append(rest.substr(0, at)).append(at == rest.npos ? "" : ".");
      rest.remove_prefix(at == rest.npos ? rest.size() : at + step.size());
    }
    name = std::move(shorter);
  }
  return name;
}

/// Each entry by a distinct name, without `prefix` where it starts with that.
Value by_attribute_path(std::span<const Entry> entries, const std::string& prefix) {
  Value dict = Value::of(Value::Kind::Dict);
  std::unordered_set<std::string> names;
  for (size_t position = 0; position < entries.size(); ++position) {
    std::string name = attribute_path(entries[position].name);
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
    while (!names.insert(name).second) name += "#" + std::to_string(position);
    dict.append(std::move(name), Value::from_item(position));
  }
  return dict;
}

}  // namespace

Index read_package(const zip::Archive& archive, const std::string& folder) {
  Index contents = PackageReader(archive, folder).read();
  copy_shared_items(*contents.structure);
  const SharedValues shared(*contents.structure);
  const std::vector<Value>& pickles = contents.structure->children;
  Value weights = Value::of(Value::Kind::Dict);
  for (size_t at = 0; at < pickles.size(); at += 2) {
    Value value = pickles[at + 1];
    replace_modules(value, shared, contents.entries);
    bool has_tensors = false;
    for_each_position(value, [&](int64_t) { has_tensors = true; });
    if (!has_tensors) continue;
    weights.children.push_back(pickles[at]);
    weights.children.push_back(std::move(value));
  }
  const bool is_alone = weights.children.size() == 2;
  Value constants = by_attribute_path(contents.entries, is_alone ? weights.children[0].text + "." : "");
  return index_of_weights(contents, std::move(is_alone ? weights.children[1] : weights), std::move(constants),
                          "a torch.package");
}

}  // namespace tensorspan::pytorch
