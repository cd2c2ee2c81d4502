#include "core/checkpoint/module_state.h"

#include <algorithm>
#include <span>
#include <unordered_set>

#include "core/base/error.h"
#include "core/value/record.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;

/// These modules make their entries in `_save_to_state_dict`, from attributes that are no parameters.
constexpr std::string_view kComputedStates[] = {"torch.ao.nn.quantized.", "torch.nn.quantized.",
                                                "torch.ao.nn.intrinsic.quantized.", "torch.nn.intrinsic.quantized."};

/// The module's `__dict__`, or null for any other value.
const Value* module_attributes(const Value& value) {
  if (!value.is(Kind::Record)) return nullptr;
  const Value* state = &value.children[record::kState];
  // A class with `__slots__` has its dict first in a pair, and torch.fx passes the dict as an argument.
  if (state->is(Kind::Null) && value.text.starts_with("torch.fx.")) state = &value.children[record::kArgs];
  for (const Value& dict : state->is(Kind::Tuple) ? std::span(state->children) : std::span(state, 1)) {
    if (dict.find("_parameters") && dict.find("_modules")) return &dict;
  }
  return nullptr;
}

/// The keys and values of a dict of any class.
std::span<const Value> module_pairs(const Value* dict) {
  if (dict != nullptr && dict->is(Kind::Record)) dict = &dict->children[record::kEntries];
  return dict != nullptr && dict->is(Kind::Dict) ? std::span(dict->children) : std::span<const Value>();
}

/// A parameter whose attributes hold tensors is a record, and `state_dict()` leaves those attributes out.
const Value& detached(const Value& tensor) {
  if (!tensor.is(Kind::Record) || !tensor.text.starts_with("torch._utils._rebuild_parameter")) return tensor;
  const std::vector<Value>& args = tensor.children[record::kArgs].children;
  return args.empty() ? tensor : args[0];
}

class StateCollector {
 public:
  explicit StateCollector(const SharedValues& shared) : shared_(shared) {}

  void visit(const Value& module, const std::string& prefix, size_t depth = 0) {
    if (depth == kMaxValueDepth) fail(Code::Unsupported, "its module is among its own submodules.");
    charge(prefix);
    const Value* attributes = module_attributes(module);
    const auto is_in = [&](std::string_view package) { return module.text.starts_with(package); };
    if (attributes == nullptr || std::ranges::any_of(kComputedStates, is_in)) {
      fail(Code::Unsupported, "only Python can tell the state_dict() of its ",
           prefix.empty() ? "module" : "submodule " + quote(prefix.substr(0, prefix.size() - 1)), ", which is ",
           module.is(Kind::Record) ? "a " + quote(module.text) : describe(module.kind), ".");
    }
    std::unordered_set<std::string_view> transient;
    if (const Value* names = attributes->find("_non_persistent_buffers_set")) {
      for (const Value& name : shared_.resolve(*names).children) transient.insert(name.text);
    }
    for_each_member(*attributes, "_parameters",
                    [&](const std::string& name, const Value& tensor) { add(prefix + name, tensor); });
    for_each_member(*attributes, "_buffers", [&](const std::string& name, const Value& tensor) {
      if (!transient.contains(name)) add(prefix + name, tensor);
    });
    for_each_member(*attributes, "_modules",
                    [&](const std::string& name, const Value& child) { visit(child, prefix + name + ".", depth + 1); });
  }

  Value state = Value::of(Kind::Dict);

 private:
  /// A member that is None, such as an absent bias, has no entry.
  template <typename Visit>
  void for_each_member(const Value& attributes, std::string_view table, Visit&& visit) {
    const Value* members = attributes.find(table);
    const std::span<const Value> pairs = module_pairs(members ? &shared_.resolve(*members) : nullptr);
    for (size_t at = 0; at < pairs.size(); at += 2) {
      charge(pairs[at].text);
      if (!is_text(pairs[at])) fail(Code::Unsupported, "a module's ", table, " has a key that is not text.");
      if (!pairs[at + 1].is(Kind::Null)) visit(pairs[at].text, shared_.resolve(pairs[at + 1]));
    }
  }

  void charge(const std::string& name) {
    // Each name repeats the names of all the modules above it, so a small file could ask for any amount of memory.
    constexpr size_t kMostNameBytes = size_t{256} << 20;
    if ((name_bytes_ += sizeof name + name.size()) > kMostNameBytes)
      fail(Code::Unsupported, "the names of its module's tensors take over ", kMostNameBytes, " bytes.");
  }

  void add(std::string name, const Value& tensor) {
    charge(name);
    if (!names_.insert(name).second) fail(Code::Unsupported, "its module has two tensors named ", quote(name), ".");
    // A state dict has no parameters, but only their data.
    const Value& data = shared_.resolve(detached(tensor));
    state.append(std::move(name), data.is(Kind::Item) ? Value::from_item(static_cast<size_t>(data.integer)) : data);
  }

  const SharedValues& shared_;
  std::unordered_set<std::string> names_;
  size_t name_bytes_ = 0;
};

}  // namespace

bool is_module(const Value& value) { return module_attributes(value) != nullptr; }

Value state_dict_of(const Value& module, const SharedValues& shared) {
  StateCollector collector(shared);
  collector.visit(module, "");
  return std::move(collector.state);
}

}  // namespace tensorspan
