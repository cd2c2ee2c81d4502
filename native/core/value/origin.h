#pragma once

#include "core/value/record.h"

/// An origin says what a value was in Python, where it loads as something plainer. It is a record with no items and no
/// references. It may come from any file, and the value may have been edited since, so a writer checks that it fits.
/// One that "uses new" is written only to a pickle: the other formats store the plain value.
///
/// | Name                                      | Of          | Fields                                                |
/// | ----------------------------------------- | ----------- | ----------------------------------------------------- |
/// | collections.OrderedDict                   | A dict      | `state` may have attributes, such as `_metadata`      |
/// | collections.Counter                       | A dict      |                                                       |
/// | collections.defaultdict                   | A dict      | `args` has the factory, if there is one               |
/// | builtins.frozenset, builtins.bytearray    | Set, bytes  |                                                       |
/// | torch.Size                                | A tuple     |                                                       |
/// | numpy.float32 and the other dtypes' names | A number    | `state` is true if NumPy 1 pickled it                 |
/// | numpy.ndarray                             | An item     | The same                                              |
/// | torch.Tensor, torch.nn.parameter.Parameter| An item     | `args` has `requires_grad`; `state` may be a subclass |
/// | torch.Storage                             | An item     | `args` has the name of its class                      |
/// | builtins.dict                             | A record    | The file had a plain dict that stands in for it       |
/// | builtins.getattr                          | A record    | `args` has its module, since the class is nested      |
/// | tensorspan.subclass                       | Plain data  | `args` has the name of the class that was given       |
namespace tensorspan::origin {

inline constexpr std::string_view kOrderedDict = "collections.OrderedDict";
inline constexpr std::string_view kCounter = "collections.Counter";
inline constexpr std::string_view kDefaultDict = "collections.defaultdict";
inline constexpr std::string_view kFrozenSet = "builtins.frozenset";
inline constexpr std::string_view kByteArray = "builtins.bytearray";
inline constexpr std::string_view kSize = "torch.Size";
inline constexpr std::string_view kNumPyPrefix = "numpy.";
inline constexpr std::string_view kNumPyArray = "numpy.ndarray";
inline constexpr std::string_view kTensor = "torch.Tensor";
inline constexpr std::string_view kParameter = "torch.nn.parameter.Parameter";
inline constexpr std::string_view kStorage = "torch.Storage";
inline constexpr std::string_view kStandIn = "builtins.dict";
inline constexpr std::string_view kNestedClass = "builtins.getattr";
inline constexpr std::string_view kSubclass = "tensorspan.subclass";

inline std::shared_ptr<const Value> make(std::string_view name, std::vector<Value> args = {}, Value state = {}) {
  Value made = record::make(name, Value::of(Value::Kind::Tuple, std::move(args)));
  made.children[record::kState] = std::move(state);
  return std::make_shared<const Value>(std::move(made));
}

/// The name of the origin of `value`, or empty.
inline std::string_view name_of(const Value& value) { return value.origin ? value.origin->text : std::string_view(); }

/// The first argument of the origin of `value`, which has an origin, or null.
inline const Value& argument_of(const Value& value) {
  static const Value kNone;
  const std::vector<Value>& args = value.origin->children[record::kArgs].children;
  return args.empty() ? kNone : args[0];
}

inline const Value& state_of(const Value& value) { return value.origin->children[record::kState]; }

/// Whether `value` or anything under it has an origin.
inline bool is_in(const Value& value) {
  for (const Value& child : value.children) {
    if (is_in(child)) return true;
  }
  return value.origin != nullptr;
}

/// Whether `value` holds nothing that only its place in a tree gives a meaning, as an origin must not.
inline bool is_self_contained(const Value& value) {
  for (const Value& child : value.children) {
    if (!is_self_contained(child)) return false;
  }
  return !value.is(Value::Kind::Item) && !value.is(Value::Kind::Reference) && value.identity == 0;
}

}  // namespace tensorspan::origin
