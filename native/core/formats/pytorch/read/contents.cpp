#include "core/formats/pytorch/read/contents.h"

#include <algorithm>
#include <bit>
#include <map>

#include "core/checkpoint/rules.h"
#include "core/checkpoint/structure.h"
#include "core/formats/pytorch/numpy_types.h"
#include "core/formats/pytorch/read/numpy_values.h"
#include "core/formats/pytorch/read/tensor_classes.h"
#include "core/formats/pytorch/read/tensors.h"
#include "core/formats/pytorch/stand_in.h"
#include "core/value/origin.h"
#include "core/value/references.h"
#include "core/value/wire.h"

namespace tensorspan::pytorch {
namespace {

using Node = Pickle::Node;
using Ref = Pickle::Ref;
using From = Pickle::Kind;
using Kind = Value::Kind;

/// Text, keys, small tuples and the attributes of tensors are copied for each mention, so a short pickle can stand for
/// any amount of them. The memory that they may take is a base and so much for each byte of the pickle, up to a limit.
constexpr uint64_t kBaseBudget = uint64_t{128} << 20;
constexpr uint64_t kBudgetPerByte = 128;
constexpr uint64_t kMaxBudget = uint64_t{4} << 30;
/// A tuple that takes more than this is shared.
constexpr uint64_t kMostCopiedTupleBytes = 32 * sizeof(Value);
/// What a step of a tensor's name counts for, besides the text of its key.
constexpr uint64_t kStepSize = 24;

std::string to_decimal(std::string_view bytes) {
  constexpr uint64_t kBase = 1'000'000'000;
  const bool is_negative = (bytes.back() & 0x80) != 0;
  std::vector<uint64_t> limbs;
  for (size_t at = bytes.size(); at-- > 0;) {
    uint64_t carry = static_cast<uint8_t>(is_negative ? ~bytes[at] : bytes[at]) + (is_negative && at == 0 ? 1U : 0U);
    for (uint64_t& limb : limbs) {
      carry += limb << 8;
      limb = carry % kBase;
      carry /= kBase;
    }
    if (carry != 0) limbs.push_back(carry);
  }
  std::string digits = is_negative ? "-" : "";
  for (size_t at = limbs.size(); at-- > 0;) {
    digits += at + 1 == limbs.size() ? std::to_string(limbs[at]) : std::to_string(kBase + limbs[at]).substr(1);
  }
  return digits;
}

Value call_of(std::string_view name, Value argument) {
  Value args = Value::of(Kind::Tuple);
  args.children.push_back(std::move(argument));
  return record::make(name, std::move(args));
}

/// Whether it is known by its value alone, as a primitive, a class or a member of an enum is.
bool has_no_identity(const Value& value) {
  const bool is_whole = value.kind < Kind::List || value.is(Kind::Tuple) || value.is(Kind::Record);
  return is_whole && value.identity == 0 && std::ranges::all_of(value.children, has_no_identity);
}

/// Whether every `step`th item can be a key, and no two are equal.
bool are_keys(const std::vector<Value>& children, size_t step) {
  std::unordered_set<std::string> seen;
  for (size_t at = 0; at < children.size(); at += step) {
    if (!has_no_identity(children[at]) || (children.size() > step && !seen.insert(to_wire(children[at])).second))
      return false;
  }
  return true;
}

/// A dict, or where its keys do not allow that, the call of `dict` with its pairs.
Value dict_of(std::vector<Value> children) {
  if (are_keys(children, 2)) return Value::of(Kind::Dict, std::move(children));
  Value pairs = Value::of(Kind::List);
  for (size_t at = 0; at < children.size(); ++at) {
    if (at % 2 == 0) pairs.children.push_back(Value::of(Kind::Tuple));
    pairs.children.back().children.push_back(std::move(children[at]));
  }
  return call_of("builtins.dict", std::move(pairs));
}

size_t depth_of(const Value& value) {
  size_t depth = 0;
  for (const Value& child : value.children) depth = std::max(depth, depth_of(child));
  return depth + 1;
}

/// Turns the graph into a tree of values, and lists the tensors.
class Expander {
 public:
  Expander(const Pickle& pickle, const Storages& storages, const FilePtr& file)
      : pickle_(pickle),
        storages_(storages),
        file_(file),
        budget_(std::min(kMaxBudget, kBaseBudget + kBudgetPerByte * pickle.size)),
        marks_(pickle.nodes.size()) {}

  Index run() {
    Index index;
    index.structure = expand(pickle_.root);
    // A record takes more levels as a value than in the pickle.
    if (depth_of(*index.structure) > kMaxValueDepth) refuse_depth();
    clear_unreferenced(*index.structure);
    if (has_references_) check_references(*index.structure);
    restore_records(*index.structure);
    Naming naming = name_items(*index.structure, entries_.size());
    for (size_t at = 0; at < entries_.size(); ++at) entries_[at].name = std::move(naming.names[at]);
    settle_storages(entries_);
    index.entries = std::move(entries_);
    return index;
  }

 private:
  /// How a node is expanded: as part of the tree, or by itself. A key may not even hold a list, a set or a dict.
  enum class Mode : uint8_t { InTree, Alone, Key };
  struct Mark {
    /// The node is being expanded.
    bool is_open : 1 = false;
    /// The tree has the node, with its position as the identity.
    bool is_in_tree : 1 = false;
    bool is_referenced : 1 = false;
  };

  void clear_unreferenced(Value& value) const {
    if (!marks_[value.identity].is_referenced) value.identity = 0;
    for (Value& child : value.children) clear_unreferenced(child);
  }

  [[noreturn]] static void refuse_depth() {
    fail(Code::Format, "its values are nested over ", kMaxValueDepth, " deep.");
  }

  void charge(uint64_t bytes) {
    if ((spent_ += bytes) <= budget_) return;
    fail(Code::Format, "its pickle of ", pickle_.size, " bytes expands to over ", budget_,
         ", which is the limit. A value counts each time that it is referred to.");
  }

  Value expand(Ref ref) {
    if (ref == Pickle::kAbsent || is_entangled_) return {};
    ref = without_source(pickle_, ref);
    const Node& node = pickle_[ref];
    charge(sizeof(Value) + node.text.size());
    switch (node.kind) {
      case From::None:
        return {};
      case From::Bool:
        return Value::from_bool(node.integer != 0);
      case From::Int:
        return Value::from_int(node.integer);
      case From::Long: {
        // Changing its base takes quadratic time.
        charge(node.text.size() * node.text.size() * 4);
        Value big = Value::of(Kind::BigInt);
        big.text = to_decimal(node.text);
        return big;
      }
      case From::Float:
        return Value::from_float(std::bit_cast<double>(node.integer));
      case From::Text: {
        if (is_utf8(node.text)) return Value::from_text(std::string(node.text));
        Value bytes = Value::from_bytes(std::string(node.text));
        // Text with a lone surrogate is not UTF-8.
        if (node.integer != 0) bytes.origin = origin_of("builtins.str");
        return bytes;
      }
      case From::Bytes: {
        Value bytes = Value::from_bytes(std::string(node.text));
        if (node.integer != 0) bytes.origin = origin_of(origin::kByteArray);
        return bytes;
      }
      case From::Global:
        return named(node, {});
      default:
        return enter(ref);
    }
  }

  Value record_of(std::string_view name, Value args) {
    charge(record::kFieldNames.size() * sizeof(Value) + name.size());
    return record::make(name, std::move(args));
  }

  Value named(const Node& global, Value args) {
    Value made = record_of(global.text, std::move(args));
    const std::string_view module = global.text.substr(0, static_cast<size_t>(global.integer));
    if (module.size() != global.text.rfind('.'))
      made.origin = origin_of(origin::kNestedClass, Value::from_text(std::string(module)));
    return made;
  }

  /// Values of one class share their origin. Each mention of it is sent to a language, and so is charged.
  std::shared_ptr<const Value> origin_of(std::string_view name, Value argument = {}, Value state = {}) {
    charge(sizeof(Value) + argument.text.size() + state.text.size());
    std::shared_ptr<const Value>& known =
        origins_[{std::string(name), argument.text, argument.integer, state.text, state.integer}];
    if (known) return known;
    return known = origin::make(name, argument.is(Kind::Null) ? std::vector<Value>{} : std::vector{std::move(argument)},
                                std::move(state));
  }

  Value with_origin(Value value, std::string_view name, Value argument = {}, Value state = {}) {
    value.origin = origin_of(name, std::move(argument), std::move(state));
    return value;
  }

  Value with_numpy_origin(Value value, std::string_view name, Ref ref) {
    const bool is_old = pickle_.callee_of(ref).starts_with(kNumPy1Core);
    return with_origin(std::move(value), name, {}, is_old ? Value::from_bool(true) : Value{});
  }

  /// Gives up on the value that is being expanded by itself.
  Value entangle() {
    is_entangled_ = true;
    return {};
  }

  /// A copy of the node that shares nothing with the tree. A node that holds a tensor or a cycle gives nothing.
  std::optional<Value> expand_alone(Ref ref, Mode mode = Mode::Alone) {
    if (mode_ != Mode::InTree) return expand(ref);
    mode_ = mode;
    Value value = expand(ref);
    mode_ = Mode::InTree;
    if (std::exchange(is_entangled_, false)) return {};
    return value;
  }

  Value expand_key(Ref ref) {
    if (pickle_[ref].children.empty() && pickle_[ref].kind < From::List) return expand(ref);
    std::optional<Value> key = expand_alone(ref, Mode::Key);
    return key ? std::move(*key) : expand(ref);
  }

  Value enter(Ref ref) {
    const Node& node = pickle_[ref];
    Mark& mark = marks_[ref];
    const bool is_in_tree = mode_ == Mode::InTree;
    if (const auto known = tensors_.find(ref); known != tensors_.end()) {
      if (known->second.origin) charge(sizeof(Value) + origin::state_of(known->second).text.size());
      return is_in_tree ? known->second : entangle();
    }
    const bool is_mutable = node.is(From::List) || node.is(From::Set) || node.is(From::Dict);
    if (!is_in_tree && (mark.is_open || (mode_ == Mode::Key && is_mutable))) return entangle();
    if (is_in_tree && mark.is_in_tree) {
      mark.is_referenced = has_references_ = true;
      return reference_to(ref);
    }
    if (level_ == kMaxValueDepth) refuse_depth();
    // A tuple exists only once its items do, so one that they mention is expanded again.
    if (is_in_tree && !node.is(From::Tuple)) mark.is_in_tree = true;
    const bool was_open = mark.is_open;
    const uint64_t before = spent_;
    mark.is_open = true;
    ++level_;
    Value value = expand_container(ref);
    --level_;
    mark.is_open = was_open;
    if (!is_in_tree || (node.is(From::Tuple) && mark.is_in_tree)) return value;
    if (value.is(Kind::Item)) tensors_.emplace(ref, value);
    mark.is_in_tree = value.is(Kind::Tuple) ? spent_ - before > kMostCopiedTupleBytes
                                            : value.kind >= Kind::List && !value.is(Kind::Item);
    if (mark.is_in_tree) value.identity = ref;
    return value;
  }

  Value expand_container(Ref ref) {
    const Node& node = pickle_[ref];
    if (node.is(From::List)) return Value::of(Kind::List, expand_all(node.children));
    if (node.is(From::Tuple)) return Value::of(Kind::Tuple, expand_all(node.children));
    if (node.is(From::Set)) return expand_set(node.children, node.integer != 0);
    if (node.is(From::Dict)) return dict_of(expand_pairs(node.children));
    if (std::optional<Value> tensor = expand_tensor(ref)) return std::move(*tensor);
    if (node.is(From::Persistent))
      return record_of("tensorspan.persistent_id", Value::of(Kind::Tuple, expand_all(node.children)));
    if (std::optional<Value> plain = expand_plain(ref)) return std::move(*plain);
    return expand_record(node);
  }

  std::vector<Value> expand_all(std::span<const Ref> refs) {
    std::vector<Value> values;
    values.reserve(std::min<uint64_t>(refs.size(), (budget_ - spent_) / sizeof(Value)));
    for (size_t at = 0; at < refs.size() && !is_entangled_; ++at) values.push_back(expand(refs[at]));
    return values;
  }

  Value expand_set(std::span<const Ref> refs, bool is_frozen) {
    std::vector<Value> children;
    for (size_t at = 0; at < refs.size() && !is_entangled_; ++at) children.push_back(expand_key(refs[at]));
    Value set = are_keys(children, 1) ? Value::of(Kind::Set, std::move(children))
                                      : call_of("builtins.set", Value::of(Kind::List, std::move(children)));
    if (is_frozen) set.origin = origin_of(origin::kFrozenSet);
    return set;
  }

  std::vector<Value> expand_pairs(std::span<const Ref> refs) {
    std::vector<Value> children;
    for (size_t at = 0; at < refs.size() && !is_entangled_; at += 2) {
      const uint64_t before = spent_;
      children.push_back(expand_key(refs[at]));
      // A key is part of the name of every tensor under it.
      const uint64_t step = children.back().is(Kind::Text) ? children.back().text.size() : 2 * (spent_ - before);
      name_size_ += step;
      keys_.push_back(children.back().is(Kind::Text) ? pickle_[refs[at]].text : "");
      children.push_back(expand(refs[at + 1]));
      keys_.pop_back();
      name_size_ -= step;
    }
    return children;
  }

  /// A record's lists and dicts are its own, whatever else mentions them.
  Value expand_field(Ref ref) {
    const Node& node = pickle_[ref];
    if (node.is(From::None)) return {};
    return node.is(From::List) ? Value::of(Kind::List, expand_all(node.children))
                               : dict_of(expand_pairs(node.children));
  }

  Value expand_record(const Node& object) {
    Ref callable = without_source(pickle_, object.children[Pickle::kCallable]);
    std::span<const Ref> args = pickle_[object.children[Pickle::kArgs]].children;
    bool uses_new = object.integer != 0;
    // This is how the protocols before 2 spell a call of `__new__`.
    if (pickle_.name_of(callable) == "copyreg._reconstructor" && args.size() == 3 &&
        pickle_.name_of(args[1]) == "builtins.object") {
      callable = without_source(pickle_, args[0]);
      args = {};
      uses_new = true;
    }
    const std::string_view name = pickle_.name_of(callable);
    const bool is_zone = name == "zoneinfo.ZoneInfo._unpickle";
    Value made = name.empty() || is_zone ? record_of("operator.call", {}) : named(pickle_[callable], {});
    made.integer = uses_new;
    Value& given = made.children[record::kArgs] = Value::of(Kind::Tuple);
    if (name.empty()) given.children.push_back(expand(callable));
    // A zone has one form, whichever protocol pickled it.
    if (is_zone)
      given.children.push_back(record_of("builtins.getattr", Value::of(Kind::Tuple, {record_of("zoneinfo.ZoneInfo", {}),
                                                                                     Value::from_text("_unpickle")})));
    std::ranges::move(expand_all(args), std::back_inserter(given.children));
    made.children[record::kKwargs] = expand_field(object.children[Pickle::kKwargs]);
    made.children[record::kState] = expand(object.children[Pickle::kState]);
    made.children[record::kItems] = expand_field(object.children[Pickle::kItems]);
    made.children[record::kEntries] = expand_field(object.children[Pickle::kEntries]);
    if (is_entangled_ || record::is_valid(made)) return made;
    // Its entries have keys that no dict here can have.
    Value entries = std::exchange(made.children[record::kEntries], {});
    if (!record::is_valid(made))
      fail(Code::Format, "its pickle calls ", quote(name), " with keywords that are not text.");
    Value whole = call_of("tensorspan.with_entries", std::move(made));
    whole.children[record::kArgs].children.push_back(std::move(entries));
    return whole;
  }

  /// The classes that stand for plain data.
  std::optional<Value> expand_plain(Ref ref) {
    const std::string_view name = pickle_.callee_of(ref);
    const std::span<const Ref> args = pickle_.args_of(ref);
    const std::vector<Ref>& fields = pickle_[ref].children;
    if (fields[Pickle::kKwargs] != Pickle::kAbsent || fields[Pickle::kItems] != Pickle::kAbsent) return {};
    if (name == "collections.OrderedDict" || name == "collections.Counter" || name == "collections.defaultdict") {
      return expand_mapping(ref);
    }
    if (fields[Pickle::kState] != Pickle::kAbsent || fields[Pickle::kEntries] != Pickle::kAbsent) return {};
    if (std::optional<std::string> bytes = pickle_.bytes_of(ref)) {
      charge(bytes->size());
      Value plain = Value::from_bytes(std::move(*bytes));
      if (name == origin::kByteArray) plain.origin = origin_of(name);
      return plain;
    }
    if (auto scalar = find_numpy_scalar(pickle_, ref)) {
      charge(sizeof(char32_t) * scalar->first.text.size());
      return with_numpy_origin(std::move(scalar->first), std::string(origin::kNumPyPrefix).append(scalar->second), ref);
    }
    const Node& first = pickle_[args.empty() ? Pickle::kAbsent : args[0]];
    if (args.size() == 1 && (first.is(From::List) || first.is(From::Tuple))) {
      if (name == "torch.Size") return with_origin(Value::of(Kind::Tuple, expand_all(first.children)), name);
      if (name == "builtins.set" || name == "builtins.frozenset")
        return expand_set(first.children, name == origin::kFrozenSet);
    }
    return {};
  }

  std::optional<Value> expand_mapping(Ref ref) {
    const std::vector<Ref>& fields = pickle_[ref].children;
    const Node& state = pickle_[fields[Pickle::kState]];
    const bool has_versions_alone =
        state.is(From::Dict) && state.children.size() == 2 && pickle_[state.children[0]].text == "_metadata";
    const std::span<const Ref> args = pickle_.args_of(ref);
    if (!(state.is(From::None) || has_versions_alone) || args.size() > 1) return {};
    const std::string_view name = pickle_.callee_of(ref);
    const bool has_factory = name == origin::kDefaultDict && !args.empty();
    std::optional<Value> factory = expand_alone(has_factory ? args[0] : Pickle::kAbsent);
    std::optional<Value> attributes = expand_alone(fields[Pickle::kState]);
    if (!factory || !attributes) return {};

    std::vector<Ref> refs;
    if (!args.empty() && !has_factory) {
      const Node& given = pickle_[args[0]];
      if (!given.is(From::Dict) && !given.is(From::List)) return {};
      charge(given.children.size() * sizeof(Ref));
      if (given.is(From::Dict)) refs = given.children;
      // Python 2 gives an OrderedDict a list of pairs.
      for (size_t at = 0; given.is(From::List) && at < given.children.size(); ++at) {
        const Node& pair = pickle_[given.children[at]];
        if (!(pair.is(From::List) || pair.is(From::Tuple)) || pair.children.size() != 2) return {};
        refs.insert(refs.end(), pair.children.begin(), pair.children.end());
      }
    }
    const std::vector<Ref>& entries = pickle_[fields[Pickle::kEntries]].children;
    charge(entries.size() * sizeof(Ref));
    refs.insert(refs.end(), entries.begin(), entries.end());
    Value dict = dict_of(expand_pairs(refs));
    if (factory->is(Kind::Null) && attributes->is(Kind::Null)) return with_origin(std::move(dict), name);
    if (depth_of(*factory) + depth_of(*attributes) + level_ > kMaxValueDepth) refuse_depth();
    restore_records(*attributes);
    dict.origin = origin::make(name, has_factory ? std::vector{std::move(*factory)} : std::vector<Value>{},
                               std::move(*attributes));
    return dict;
  }

  /// Puts the keys that lead to a tensor before the message fragment that `find` throws.
  template <typename Find>
  auto explained(Find&& find) const {
    try {
      return find();
    } catch (const Error& error) {
      std::string path;
      for (const std::string_view key : keys_) path.append(path.empty() || key.empty() ? "" : ".").append(key);
      fail(Code::Format, path.empty() ? "a tensor" : "the tensor at " + quote(path), " is damaged: ", error.what());
    }
  }

  std::optional<Value> expand_tensor(Ref ref) {
    if (std::optional<Entry> array = explained([&] { return find_numpy_array(pickle_, ref, file_); })) {
      charge(array->parts[0].stored_size);
      return with_numpy_origin(add({std::move(*array), {}}), origin::kNumPyArray, ref);
    }
    if (pickle_[ref].is(From::Persistent)) {
      std::optional<Found> storage = explained([&] { return find_storage(storages_, ref); });
      if (!storage) return {};
      const std::string_view name = pickle_.name_of(pickle_[pickle_[ref].children[0]].children[1]);
      return with_origin(add(std::move(*storage)), origin::kStorage,
                         Value::from_text(std::string(name.substr(name.rfind('.') + 1))));
    }
    const std::optional<ClassedTensor> tensor = unwrap_tensor(pickle_, ref);
    if (!tensor) return {};
    std::optional<Found> found = explained([&] { return find_tensor(pickle_, storages_, tensor->call); });
    if (!found) return {};
    if (mode_ != Mode::InTree) return entangle();
    if (!pickle_[tensor->attributes].is(From::None)) {
      // Attributes that hold tensors have no place in an entry. The record that is made instead mentions all of them.
      std::optional<Value> attributes = expand_alone(tensor->attributes);
      if (!attributes || !attributes->is(Kind::Dict)) return {};
      if (!attributes->children.empty()) {
        if (depth_of(*attributes) + level_ > kMaxValueDepth) refuse_depth();
        if (!found->identity.empty()) found->identity += to_wire(*attributes);
        restore_records(*attributes);
        found->entry.attributes = std::move(*attributes);
      }
    }
    Value item = add(std::move(*found));
    const bool is_subclass = tensor->subclass != Pickle::kAbsent;
    if (!tensor->is_parameter && !tensor->requires_grad && !is_subclass) return item;
    return with_origin(std::move(item), tensor->is_parameter ? origin::kParameter : origin::kTensor,
                       Value::from_bool(tensor->requires_grad),
                       is_subclass ? named(pickle_[tensor->subclass], {}) : Value{});
  }

  Value add(Found found) {
    if (mode_ != Mode::InTree) return entangle();
    if (!found.identity.empty()) {
      const auto [tie, is_new] = ties_.try_emplace(std::move(found.identity), entries_.size());
      if (!is_new) return Value::from_item(tie->second);
    }
    const Entry& entry = entries_.emplace_back(std::move(found.entry));
    charge(sizeof entry + entry.parts.size() * (sizeof(StoredPart) + 4 * sizeof(int64_t) * entry.shape.size()) +
           entry.device.size() + name_size_ + level_ * kStepSize);
    return Value::from_item(entries_.size() - 1);
  }

  const Pickle& pickle_;
  const Storages& storages_;
  const FilePtr& file_;
  const uint64_t budget_;
  uint64_t spent_ = 0;
  std::vector<Mark> marks_;
  size_t level_ = 0;
  Mode mode_ = Mode::InTree;
  bool is_entangled_ = false;
  bool has_references_ = false;
  /// The key is the name, and the text and the integer of the argument and of the state.
  std::map<std::tuple<std::string, std::string, int64_t, std::string, int64_t>, std::shared_ptr<const Value>> origins_;
  std::vector<std::string_view> keys_;
  uint64_t name_size_ = 0;
  std::vector<Entry> entries_;
  std::unordered_map<Ref, Value> tensors_;
  std::unordered_map<std::string, size_t> ties_;
};

}  // namespace

Index read_contents(const Pickle& pickle, const Storages& storages, const FilePtr& file) {
  return Expander(pickle, storages, file).run();
}

}  // namespace tensorspan::pytorch
