#include "core/checkpoint/nesting.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <unordered_set>

#include "core/checkpoint/key_path.h"
#include "core/checkpoint/structure.h"
#include "core/value/json.h"
#include "core/value/origin.h"
#include "core/value/references.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;

// TensorPlay's markers, which mean something only as an object's sole key.
constexpr std::string_view kTensor = "__tensor__";
constexpr std::string_view kTuple = "__tuple__";
constexpr std::string_view kPairs = "__dict__";
// tensorspan's markers, each of which is the sole key of a list of pairs. A real dict with such a key is always written
// as an object, by TensorPlay too, so the two cannot be confused.
constexpr std::string_view kBytes = "__bytes__";
constexpr std::string_view kSet = "__set__";
constexpr std::string_view kObject = "__object__";
/// Its content is a list of a number and the value, and at each later mention only the number.
constexpr std::string_view kShared = "__shared__";

/// Whether Python can have `value` as a key or in a set, and tell it from others by value.
bool is_key(const Value& value) {
  if (value.identity != 0) return false;
  if (value.is(Kind::Record)) return origin::is_self_contained(value);
  return value.is(Kind::Tuple) ? std::ranges::all_of(value.children, is_key) : value.kind < Kind::List;
}

Value marked(std::string_view marker, Value content) {
  Value object = Value::of(Kind::Dict);
  object.append(std::string(marker), std::move(content));
  return object;
}

Value pair_of(Value key, Value value) {
  Value pair = Value::of(Kind::List);
  pair.children.push_back(std::move(key));
  pair.children.push_back(std::move(value));
  return pair;
}

Value marked_pair(std::string_view marker, Value content) {
  Value pairs = Value::of(Kind::List);
  pairs.children.push_back(pair_of(Value::from_text(std::string(marker)), std::move(content)));
  return marked(kPairs, std::move(pairs));
}

class Encoder {
 public:
  explicit Encoder(std::span<const std::string> names) : names_(names) {}

  /// `depth` counts the JSON's levels, since JSON that is too deep could not be read back.
  Value encode(const Value& value, size_t depth) {
    if (value.identity == 0) return encode_unshared(value, depth);
    return marked_pair(kShared, pair_of(Value::from_uint(value.identity), encode_unshared(value, depth + 4)));
  }

 private:
  Value encode_unshared(const Value& value, size_t depth) {
    if (depth + 4 > kMaxValueDepth) refuse("is nested too deeply.");
    switch (value.kind) {
      case Kind::Item:
        return marked(kTensor, Value::from_text(names_[static_cast<size_t>(value.integer)]));
      case Kind::Text:
      case Kind::Bytes:
        return is_text(value) ? value : marked_pair(kBytes, Value::from_text(to_hex(value.text)));
      case Kind::List:
        return encode_children(value, depth + 1);
      case Kind::Tuple:
        return marked(kTuple, encode_children(value, depth + 2));
      case Kind::Set:
        if (!std::ranges::all_of(value.children, is_key))
          refuse("is a set of more than primitives and tuples of them.");
        return marked_pair(kSet, encode_children(value, depth + 4));
      case Kind::Dict:
        return encode_dict(value, depth);
      case Kind::Record: {
        Value list = encode_children(value, depth + 4);
        list.children.insert(list.children.begin(),
                             {Value::from_text(value.text), Value::from_bool(value.integer != 0)});
        return marked_pair(kObject, std::move(list));
      }
      case Kind::Reference:
        return marked_pair(kShared, Value::from_int(value.integer));
      default:
        return value;
    }
  }

  Value encode_children(const Value& value, size_t depth) {
    Value list = Value::of(Kind::List);
    list.children.reserve(value.children.size());
    for (const Value& child : value.children) {
      path_.enter(step_to(value, list.children.size()), [&] { list.children.push_back(encode(child, depth)); });
    }
    return list;
  }

  Value encode_dict(const Value& dict, size_t depth) {
    const auto& children = dict.children;
    bool as_pairs = children.size() == 2 && (dict.find(kTensor) || dict.find(kTuple) || dict.find(kPairs));
    for (size_t at = 0; at < children.size(); at += 2) as_pairs |= !is_text(children[at]);
    depth += as_pairs ? 3 : 1;
    Value out = Value::of(as_pairs ? Kind::List : Kind::Dict);
    out.children.reserve(children.size());
    for (size_t at = 0; at < children.size(); at += 2) {
      if (!is_key(children[at])) refuse("has a key that is neither a primitive nor a tuple of them.");
      path_.enter(step_to(dict, at), [&] {
        Value value = encode(children[at + 1], depth);
        if (!as_pairs) return out.append(children[at].text, std::move(value));
        out.children.push_back(pair_of(encode(children[at], depth), std::move(value)));
      });
    }
    return as_pairs ? marked(kPairs, std::move(out)) : std::move(out);
  }

  [[noreturn]] void refuse(const char* why) const {
    fail(Code::Unsupported, "the value", path_.text().empty() ? "" : " at " + quote(path_.text()), " ", why);
  }

  std::span<const std::string> names_;
  KeyPath path_;
};

/// Rewrites the parsed JSON in place.
class Decoder {
 public:
  explicit Decoder(std::span<const Entry> entries) {
    positions_.reserve(entries.size());
    for (size_t at = 0; at < entries.size(); ++at)
      positions_.emplace(entries[at].name, entries[at].alias_of.value_or(at));
  }

  void decode(Value& value) const {
    if (value.is(Kind::Dict) && value.children.size() == 2) {
      const std::string_view marker = value.children[0].text;
      Value& content = value.children[1];
      if (marker == kTensor) return void(value = item_named(content));
      if (marker == kTuple) return void(value = sequence(Kind::Tuple, kTuple, content));
      if (marker == kPairs) return void(value = from_pairs(content));
    }
    for (Value& child : value.children) decode(child);
  }

 private:
  static void expect(const Value& content, Kind kind, std::string_view marker) {
    if (content.is(kind)) return;
    fail(Code::Format, "its nesting has ", describe(content.kind), " in ", marker, ", not ", describe(kind), ".");
  }

  /// Decodes every `step`th child as a key, and refuses a key that repeats.
  void decode_keys(std::vector<Value>& children, size_t step) const {
    std::unordered_set<std::string> seen;
    for (size_t at = 0; at < children.size(); at += step) {
      const auto [json, is_new] = seen.insert(to_json(children[at]));
      if (!is_new) fail(Code::Format, "its nesting repeats the key ", quote(*json), ".");
      decode(children[at]);
      if (!is_key(children[at])) fail(Code::Format, "its nesting has ", quote(*json), " as a key.");
    }
  }

  Value item_named(const Value& name) const {
    expect(name, Kind::Text, kTensor);
    const auto found = positions_.find(name.text);
    if (found == positions_.end())
      fail(Code::Format, "its nesting refers to a missing tensor, ", quote(name.text), ".");
    return Value::from_item(found->second);
  }

  Value sequence(Kind kind, std::string_view marker, Value& list) const {
    expect(list, Kind::List, marker);
    kind == Kind::Set ? decode_keys(list.children, 1) : decode(list);
    return Value::of(kind, std::move(list.children));
  }

  Value to_record(Value& list) const {
    std::optional<Value> record = record::from_list(sequence(Kind::List, kObject, list).children);
    if (!record)
      fail(Code::Format, "its nesting has an ", kObject, " with other fields than those of a Python object.");
    return std::move(*record);
  }

  Value to_shared(Value& content) const {
    const bool is_first = content.is(Kind::List) && content.children.size() == 2;
    const uint64_t identity = (is_first ? content.children[0] : content).as_uint().value_or(0);
    if (identity == 0 || identity > INT32_MAX) fail(Code::Format, "its nesting has a ", kShared, " without a number.");
    if (!is_first) return reference_to(static_cast<uint32_t>(identity));
    Value value = std::move(content.children[1]);
    decode(value);
    if (value.kind < Kind::List || value.is(Kind::Item) || value.is(Kind::Reference) || value.identity != 0) {
      fail(Code::Format, "its nesting has ", describe(value.kind), " in ", kShared, ".");
    }
    value.identity = static_cast<uint32_t>(identity);
    return value;
  }

  static Value from_hex(const Value& digits) {
    expect(digits, Kind::Text, kBytes);
    std::string bytes(digits.text.size() / 2, '\0');
    bool is_hex = digits.text.size() % 2 == 0;
    for (size_t at = 0; is_hex && at < bytes.size(); ++at) {
      const char* first = digits.text.data() + 2 * at;
      uint8_t byte = 0;
      is_hex = std::from_chars(first, first + 2, byte, 16).ptr == first + 2;
      bytes[at] = static_cast<char>(byte);
    }
    if (!is_hex) fail(Code::Format, "its nesting has bytes that are not in hex: ", quote(digits.text), ".");
    return Value::from_bytes(std::move(bytes));
  }

  Value from_pairs(Value& pairs) const {
    expect(pairs, Kind::List, kPairs);
    Value dict = Value::of(Kind::Dict);
    dict.children.reserve(2 * pairs.children.size());
    for (Value& pair : pairs.children) {
      if (!pair.is(Kind::List) || pair.children.size() != 2)
        fail(Code::Format, "its nesting has a __dict__ of more than pairs.");
      for (Value& half : pair.children) dict.children.push_back(std::move(half));
    }
    if (dict.children.size() == 2 && dict.find(kBytes)) return from_hex(dict.children[1]);
    if (dict.children.size() == 2 && dict.find(kSet)) return sequence(Kind::Set, kSet, dict.children[1]);
    if (dict.children.size() == 2 && dict.find(kObject)) return to_record(dict.children[1]);
    if (dict.children.size() == 2 && dict.find(kShared)) return to_shared(dict.children[1]);
    decode_keys(dict.children, 2);
    for (size_t at = 1; at < dict.children.size(); at += 2) decode(dict.children[at]);
    return dict;
  }

  std::unordered_map<std::string_view, size_t> positions_;
};

}  // namespace

std::string to_nesting_json(const Value& root, std::span<const std::string> names) {
  return to_json(Encoder(names).encode(root, 0));
}

Value from_nesting_json(std::string_view json, std::span<const Entry> entries) {
  Value root;
  try {
    root = parse_json(json);
  } catch (const Error& error) {
    fail(Code::Format, "its nesting cannot be read: ", error.what());
  }
  Decoder(entries).decode(root);
  check_references(root);
  return root;
}

}  // namespace tensorspan
