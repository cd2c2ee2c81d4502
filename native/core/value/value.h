#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor/dtype.h"

namespace tensorspan {

/// Nesting past this is refused wherever a `Value` is read, so code that walks one may recurse.
inline constexpr size_t kMaxValueDepth = 200;

/// Metadata, or the structure around a checkpoint's tensors: plain data, as Python has it.
struct Value {
  enum class Kind : uint8_t {
    Null,
    Bool,    ///< `integer` is 0 or 1.
    Int,     ///< `integer`.
    BigInt,  ///< `text` has the decimal digits of an integer outside int64, after any "-".
    Float,   ///< `real`.
    Text,    ///< `text`. A file may put bytes there that are not UTF-8; those reach the languages as bytes.
    Bytes,   ///< `text`.
    List,    ///< `children`.
    Tuple,   ///< `children`.
    Set,     ///< `children`.
    Dict,    ///< `children` has keys and values in turn, in order. Keys are distinct, and need not be text.
    Item,    ///< A tensor of any layout. `integer` is its position in the table that goes with the value.
    /// A Python object that was never built. `text` is its qualified name, `integer` is 1 if it is made by `__new__`
    /// and 0 if by a call, and `children` has the fields of record.h.
    Record,
    /// A later mention of the value whose `identity` is `integer`. See references.h.
    Reference,
  };

  Kind kind = Kind::Null;
  /// The type that a file gave a number, or the elements of an empty list, which a typed format writes again.
  std::optional<DType> stored_as;
  /// Not 0 for a container or a record that a `Kind::Reference` stands for.
  uint32_t identity = 0;
  int64_t integer = 0;
  double real = 0;
  std::string text;
  std::vector<Value> children;
  /// What the value was in Python, where that was more than its kind says, such as an `OrderedDict`. See origin.h.
  std::shared_ptr<const Value> origin;

  static Value of(Kind kind, std::vector<Value> children = {});
  static Value from_bool(bool value);
  static Value from_int(int64_t value);
  static Value from_uint(uint64_t value);
  static Value from_float(double value);
  static Value from_text(std::string text);
  static Value from_bytes(std::string bytes);
  static Value from_item(size_t position);

  bool is(Kind wanted) const { return kind == wanted; }
  /// The value as an integer from 0 to 2^64 - 1, or nothing if it is not one.
  std::optional<uint64_t> as_uint() const;

  // The four methods below are for a dict with text keys. All but `append` take linear time.

  /// The key's value. It is null when the key is absent, or this is not a dict.
  const Value* find(std::string_view key) const;
  void set(std::string_view key, Value value);
  /// The key must be new.
  void append(std::string key, Value value);
  /// Removes the key, and returns its value.
  std::optional<Value> take(std::string_view key);
};

/// How messages name a kind: "a list", "text" and so on.
const char* describe(Value::Kind kind);

bool is_utf8(std::string_view text);
/// Whether `value` is text in UTF-8, which is the only text that JSON and the two languages have.
inline bool is_text(const Value& value) { return value.is(Value::Kind::Text) && is_utf8(value.text); }

/// Makes text from a file fit for a message: in quotes, cut short, and with control characters and stray bytes escaped.
std::string quote(std::string_view text);

}  // namespace tensorspan
