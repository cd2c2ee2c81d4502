#include "core/formats/pytorch/read/contents.h"

#include <algorithm>
#include <bit>

#include "core/checkpoint/rules.h"
#include "core/checkpoint/structure.h"
#include "core/formats/pytorch/read/numpy_values.h"
#include "core/formats/pytorch/read/tensors.h"
#include "core/formats/pytorch/stand_in.h"
#include "core/value/record.h"
#include "core/value/wire.h"

namespace tensorspan::pytorch {
namespace {

using Node = Pickle::Node;
using Ref = Pickle::Ref;
using From = Pickle::Kind;
using Kind = Value::Kind;

/// A value that the pickle shares is copied for each mention, so a short pickle can stand for any amount of them. The
/// memory that they may take is a base and so much for each byte of the pickle, up to a limit.
constexpr uint64_t kBaseBudget = uint64_t{128} << 20;
constexpr uint64_t kBudgetPerByte = 128;
constexpr uint64_t kMaxBudget = uint64_t{4} << 30;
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

Value make_record(std::string_view name, Value args) {
  Value made = Value::of(Kind::Record, std::vector<Value>(record::kFieldNames.size()));
  made.text = name;
  made.children[record::kArgs] = std::move(args);
  return made;
}

Value call_of(std::string_view name, Value argument) {
  Value args = Value::of(Kind::Tuple);
  args.children.push_back(std::move(argument));
  return make_record(name, std::move(args));
}

/// Whether it is known by its value alone, as a primitive, a class or a member of an enum is.
bool has_no_identity(const Value& value) {
  const bool is_whole = value.kind < Kind::List || value.is(Kind::Tuple) || value.is(Kind::Record);
  return is_whole && std::ranges::all_of(value.children, has_no_identity);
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
        levels_(pickle.nodes.size()) {}

  Index run() {
    Index index;
    index.structure = expand(pickle_.root);
    // A record takes more levels as a value than in the pickle.
    if (depth_of(*index.structure) > kMaxValueDepth) refuse_depth();
    restore_records(*index.structure);
    Naming naming = name_items(*index.structure, entries_.size());
    for (size_t at = 0; at < entries_.size(); ++at) entries_[at].name = std::move(naming.names[at]);
    settle_storages(entries_);
    index.entries = std::move(entries_);
    return index;
  }

 private:
  [[noreturn]] static void refuse_depth() {
    fail(Code::Format, "its values are nested over ", kMaxValueDepth, " deep.");
  }

  void charge(uint64_t bytes) {
    if ((spent_ += bytes) <= budget_) return;
    fail(Code::Format, "its pickle of ", pickle_.size, " bytes expands to over ", budget_,
         ", which is the limit. A value counts each time that it is referred to.");
  }

  Value expand(Ref ref) {
    if (ref == Pickle::kAbsent) return {};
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
      case From::Text:
        return is_utf8(node.text) ? Value::from_text(std::string(node.text))
                                  : Value::from_bytes(std::string(node.text));
      case From::Bytes:
        return Value::from_bytes(std::string(node.text));
      case From::Global:
        return record_of(node.text, {});
      default:
        return enter(ref);
    }
  }

  Value record_of(std::string_view name, Value args) {
    charge(record::kFieldNames.size() * sizeof(Value) + name.size());
    return make_record(name, std::move(args));
  }

  Value enter(Ref ref) {
    if (const auto known = tensors_.find(ref); known != tensors_.end()) return Value::from_item(known->second);
    if (levels_[ref] != 0) {
      return record_of("tensorspan.cycle", Value::of(Kind::Tuple, {Value::from_int(level_ + 1 - levels_[ref])}));
    }
    if (level_ == kMaxValueDepth) refuse_depth();
    levels_[ref] = ++level_;
    Value value = expand_container(ref);
    --level_;
    levels_[ref] = 0;
    if (value.is(Kind::Item)) tensors_.emplace(ref, static_cast<size_t>(value.integer));
    return value;
  }

  Value expand_container(Ref ref) {
    const Node& node = pickle_[ref];
    if (node.is(From::List)) return Value::of(Kind::List, expand_all(node.children));
    if (node.is(From::Tuple)) return Value::of(Kind::Tuple, expand_all(node.children));
    if (node.is(From::Set)) return expand_set(node.children);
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
    for (const Ref ref : refs) values.push_back(expand(ref));
    return values;
  }

  Value expand_set(std::span<const Ref> refs) {
    std::vector<Value> children = expand_all(refs);
    if (are_keys(children, 1)) return Value::of(Kind::Set, std::move(children));
    return call_of("builtins.set", Value::of(Kind::List, std::move(children)));
  }

  std::vector<Value> expand_pairs(std::span<const Ref> refs) {
    std::vector<Value> children;
    for (size_t at = 0; at < refs.size(); at += 2) {
      const uint64_t before = spent_;
      children.push_back(expand(refs[at]));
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

  Value expand_record(const Node& object) {
    const Ref callable = without_source(pickle_, object.children[Pickle::kCallable]);
    const std::string_view name = pickle_.name_of(callable);
    Value made = record_of(name.empty() ? "operator.call" : name, Value::of(Kind::Tuple));
    made.integer = name.empty() ? 0 : object.integer;
    std::vector<Value>& args = made.children[record::kArgs].children;
    if (name.empty()) args.push_back(expand(callable));
    for (const Ref arg : pickle_[object.children[Pickle::kArgs]].children) args.push_back(expand(arg));
    made.children[record::kKwargs] = expand(object.children[Pickle::kKwargs]);
    made.children[record::kState] = expand(object.children[Pickle::kState]);
    made.children[record::kItems] = expand(object.children[Pickle::kItems]);
    made.children[record::kEntries] = expand(object.children[Pickle::kEntries]);
    if (record::is_valid(made)) return made;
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
      return Value::from_bytes(std::move(*bytes));
    }
    if (std::optional<Value> scalar = find_numpy_scalar(pickle_, ref)) return scalar;
    const Node& first = pickle_[args.empty() ? Pickle::kAbsent : args[0]];
    if (args.size() == 1 && (first.is(From::List) || first.is(From::Tuple))) {
      if (name == "torch.Size") return Value::of(Kind::Tuple, expand_all(first.children));
      if (name == "builtins.set" || name == "builtins.frozenset") return expand_set(first.children);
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

    std::vector<Ref> refs;
    if (!args.empty() && pickle_.callee_of(ref) != "collections.defaultdict") {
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
    return dict_of(expand_pairs(refs));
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
      return add({std::move(*array), {}});
    }
    const std::string_view name = pickle_.callee_of(ref);
    const std::span<const Ref> args = pickle_.args_of(ref);
    Call call = call_at(pickle_, ref);
    if (pickle_[ref].is(From::Object) && pickle_[ref].children[Pickle::kState] != Pickle::kAbsent) return {};
    Ref state = Pickle::kAbsent;
    if (name == "torch._utils._rebuild_parameter" && !args.empty()) {
      call = call_at(pickle_, args[0]);
    } else if (name == "torch._utils._rebuild_parameter_with_state" && args.size() == 4) {
      call = call_at(pickle_, args[0]);
      state = args[3];
    } else if (name == "torch._tensor._rebuild_from_type_v2" && args.size() == 4) {
      call = {pickle_.name_of(args[0]), pickle_[args[2]].children};
      state = args[3];
    }
    std::optional<Found> found = explained([&] {
      return pickle_[ref].is(From::Persistent) ? find_storage(storages_, ref) : find_tensor(pickle_, storages_, call);
    });
    if (!found) return {};
    if (pickle_[state].is(From::None)) return add(std::move(*found));

    // Attributes that hold tensors have no place in an entry. The record that is made instead mentions all of them.
    Value attributes = expand(state);
    bool fits = attributes.is(Kind::Dict);
    for_each_position(attributes, [&](int64_t) { fits = false; });
    if (!fits) return {};
    if (!attributes.children.empty()) {
      if (depth_of(attributes) + level_ > kMaxValueDepth) refuse_depth();
      if (!found->identity.empty()) found->identity += to_wire(attributes);
      restore_records(attributes);
      found->entry.attributes = std::move(attributes);
    }
    return add(std::move(*found));
  }

  Value add(Found found) {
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
  /// For each node that is being expanded, how deep it is, from 1.
  std::vector<uint8_t> levels_;
  uint8_t level_ = 0;
  static_assert(kMaxValueDepth <= UINT8_MAX);
  std::vector<std::string_view> keys_;
  uint64_t name_size_ = 0;
  std::vector<Entry> entries_;
  std::unordered_map<Ref, size_t> tensors_;
  std::unordered_map<std::string, size_t> ties_;
};

}  // namespace

Index read_contents(const Pickle& pickle, const Storages& storages, const FilePtr& file) {
  return Expander(pickle, storages, file).run();
}

}  // namespace tensorspan::pytorch
