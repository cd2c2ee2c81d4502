#include "core/value/wire.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/base/error.h"
#include "core/base/protocol.h"
#include "core/value/origin.h"
#include "core/value/references.h"
#include "core/value/text.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;
using protocol::Tag;

/// Python's own limit on converting integers to text, which takes quadratic time.
constexpr size_t kMaxDigits = 4300;

void check_length(std::string_view text) {
  if (text.size() > kMaxDigits) fail(Code::TooLarge, "An integer in a checkpoint has at most ", kMaxDigits, " digits.");
}

/// Rewrites the digits of an integer, which may have a sign, in another base.
std::string rebase(std::string_view text, unsigned from, unsigned to) {
  check_length(text);
  const bool is_negative = text.starts_with('-');
  std::string digits(1, 0);
  for (const char character : text.substr(is_negative)) {
    auto carry = static_cast<unsigned>(character <= '9' ? character - '0' : character - 'a' + 10);
    for (char& digit : digits) {
      carry += static_cast<unsigned>(digit) * from;
      digit = static_cast<char>(carry % to);
      carry /= to;
    }
    for (; carry != 0; carry /= to) digits += static_cast<char>(carry % to);
  }
  for (char& digit : digits) digit = "0123456789abcdef"[static_cast<size_t>(digit)];
  if (is_negative) digits += '-';
  std::ranges::reverse(digits);
  return digits;
}

class Packer {
 public:
  std::string out;

  void value(const Value& value) {
    if (value.identity != 0) {
      tagged(Tag::kShared, 2);
      integer(value.identity);
    }
    if (value.origin) {
      if (value.origin != latest_origin_) latest_origin_wire_ = to_wire(*(latest_origin_ = value.origin));
      tagged(Tag::kOrigin, 2);
      bytes(0xc6, latest_origin_wire_);
    }
    switch (value.kind) {
      case Kind::Null:
        return head(0xc0, 0, 0);
      case Kind::Bool:
        return head(value.integer != 0 ? 0xc3 : 0xc2, 0, 0);
      case Kind::Int:
        return integer(value.integer);
      case Kind::BigInt:
        tagged(Tag::kBigInt, 1);
        return bytes(0xdb, rebase(value.text, 10, 16));
      case Kind::Float:
        if (std::isfinite(value.real) && value.real == std::trunc(value.real)) tagged(Tag::kFloat, 1);
        return head(0xcb, std::bit_cast<uint64_t>(value.real), 8);
      case Kind::Text:
        return text(value.text);
      case Kind::Bytes:
        return bytes(0xc6, value.text);
      case Kind::List:
        return container(Tag::kList, value);
      case Kind::Tuple:
        return container(Tag::kTuple, value);
      case Kind::Set:
        return container(Tag::kSet, value);
      case Kind::Dict:
        return container(Tag::kDict, value);
      case Kind::Item:
        tagged(Tag::kTensor, 1);
        return integer(value.integer);
      case Kind::Reference:
        tagged(Tag::kShared, 1);
        return integer(value.integer);
      case Kind::Record:
        tagged(Tag::kObject, 2 + value.children.size());
        text(value.text);
        head(value.integer != 0 ? 0xc3 : 0xc2, 0, 0);
        for (const Value& field : value.children) this->value(field);
    }
  }

 private:
  void head(uint8_t type, uint64_t number, unsigned width) {
    out += static_cast<char>(type);
    while (width-- > 0) out += static_cast<char>(number >> (8 * width));
  }

  void integer(int64_t number) {
    const bool is_small = number == static_cast<int32_t>(number);
    head(is_small ? 0xd2 : 0xd3, static_cast<uint64_t>(number), is_small ? 4 : 8);
  }

  void bytes(uint8_t type, std::string_view data) {
    if (data.size() >= size_t{1} << 29) fail(Code::TooLarge, "A string of ", data.size(), " bytes is over the limit.");
    if (type == 0xdb && data.size() < 32) {
      head(static_cast<uint8_t>(0xa0 | data.size()), 0, 0);
    } else {
      head(type, data.size(), 4);
    }
    out += data;
  }

  void text(std::string_view data) {
    if (!is_utf8(data)) return bytes(0xc6, data);
    if (!data.starts_with("\xef\xbb\xbf")) return bytes(0xdb, data);
    // JavaScript's decoder would drop the byte-order mark.
    std::u16string units(data.size(), 0);
    const auto count = static_cast<size_t>(to_utf16(data, units.data()) - units.data());
    tagged(Tag::kUtf16, 1);
    bytes(0xc6, {reinterpret_cast<const char*>(units.data()), count * sizeof(char16_t)});
  }

  void tagged(uint8_t tag, size_t fields) {
    head(0xdd, fields + 1, 4);
    head(tag, 0, 0);
  }

  void container(uint8_t tag, const Value& parent) {
    tagged(tag, parent.children.size());
    for (const Value& child : parent.children) value(child);
  }

  std::shared_ptr<const Value> latest_origin_;
  std::string latest_origin_wire_;
};

class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes, size_t arrays = 0) : rest_(bytes), open_arrays_(arrays) {}

  bool has_shared = false;

  Value value(size_t depth) {
    Value read = raw(depth);
    return read.is(Kind::List) ? untag(std::move(read.children)) : read;
  }

 private:
  [[noreturn]] static void malformed() { fail(Code::Protocol, "The core was given a malformed value."); }

  std::string_view take(uint64_t size) {
    if (size > rest_.size()) malformed();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  uint64_t number(unsigned width) {
    uint64_t result = 0;
    for (const char byte : take(width)) result = result << 8 | static_cast<unsigned char>(byte);
    return result;
  }

  Value array(uint64_t count, size_t depth) {
    // A value has an array of its own, and may lie in one for its origin and one for its identity.
    if (count > rest_.size() || depth > kMaxValueDepth + 1 || ++open_arrays_ > 3 * (kMaxValueDepth + 2)) malformed();
    std::vector<Value> children;
    children.reserve(count);
    if (count > 0) children.push_back(value(depth + 1));
    const bool is_wrapper = count == 3 && (children[0].integer == Tag::kShared || children[0].integer == Tag::kOrigin);
    while (children.size() < count) children.push_back(value(is_wrapper ? depth : depth + 1));
    --open_arrays_;
    return Value::of(Kind::List, std::move(children));
  }

  Value raw(size_t depth) {
    const auto type = static_cast<unsigned>(number(1));
    if (type < 0x80 || type >= 0xe0) return Value::from_int(static_cast<int8_t>(type));
    if (type >= 0x90 && type < 0xa0) return array(type & 0xf, depth);
    if (type >= 0xa0 && type < 0xc0) return Value::from_text(std::string(take(type & 0x1f)));
    if (type == 0xc0) return {};
    if (type == 0xc2 || type == 0xc3) return Value::from_bool(type == 0xc3);
    if (type >= 0xc4 && type <= 0xc6) return Value::from_bytes(std::string(take(number(1U << (type - 0xc4)))));
    if (type == 0xca) return Value::from_float(std::bit_cast<float>(static_cast<uint32_t>(number(4))));
    if (type == 0xcb) return Value::from_float(std::bit_cast<double>(number(8)));
    if (type >= 0xcc && type <= 0xcf) return Value::from_uint(number(1U << (type - 0xcc)));
    if (type >= 0xd0 && type <= 0xd3) {
      const unsigned width = 1U << (type - 0xd0);
      return Value::from_int(static_cast<int64_t>(number(width) << (64 - 8 * width)) >> (64 - 8 * width));
    }
    if (type >= 0xd9 && type <= 0xdb) return Value::from_text(std::string(take(number(1U << (type - 0xd9)))));
    if (type == 0xdc || type == 0xdd) return array(number(type == 0xdc ? 2 : 4), depth);
    malformed();
  }

  static Value text_of_units(std::string_view bytes) {
    if (bytes.size() % sizeof(char16_t) != 0) malformed();
    std::u16string units(bytes.size() / sizeof(char16_t), 0);
    std::memcpy(units.data(), bytes.data(), bytes.size());
    std::optional<std::string> text = from_utf16(units);
    if (!text) fail(Code::InvalidArgument, "A file cannot hold text with a lone surrogate.");
    return Value::from_text(std::move(*text));
  }

  Value with_identity(std::vector<Value>& fields) {
    has_shared = true;
    if (fields[0].integer < 1 || fields[0].integer > UINT32_MAX) malformed();
    const auto identity = static_cast<uint32_t>(fields[0].integer);
    if (fields.size() == 1) return reference_to(identity);
    if (fields[1].kind < Kind::List || fields[1].is(Kind::Item) || fields[1].is(Kind::Reference)) malformed();
    fields[1].identity = identity;
    return std::move(fields[1]);
  }

  Value with_origin(const std::string& wire, Value value) {
    if (!latest_origin_ || wire != latest_origin_wire_) {
      Value origin = Unpacker(wire, open_arrays_ + 1).value(0);
      if (!origin.is(Kind::Record) || !origin::is_self_contained(origin)) malformed();
      latest_origin_ = std::make_shared<const Value>(std::move(origin));
      latest_origin_wire_ = wire;
    }
    value.origin = latest_origin_;
    return value;
  }

  Value untag(std::vector<Value> children) {
    if (children.empty() || !children[0].is(Kind::Int)) malformed();
    const int64_t tag = children[0].integer;
    children.erase(children.begin());
    if (tag == Tag::kList) return Value::of(Kind::List, std::move(children));
    if (tag == Tag::kTuple) return Value::of(Kind::Tuple, std::move(children));
    if (tag == Tag::kSet) return Value::of(Kind::Set, std::move(children));
    if (tag == Tag::kDict && children.size() % 2 == 0) return Value::of(Kind::Dict, std::move(children));
    if (tag == Tag::kObject) {
      std::optional<Value> record = record::from_list(std::move(children));
      if (!record) malformed();
      return std::move(*record);
    }
    if (children.empty()) malformed();
    if (tag == Tag::kShared) return with_identity(children);
    Value& field = children[0];
    if (tag == Tag::kOrigin && children.size() == 2) return with_origin(field.text, std::move(children[1]));
    if (tag == Tag::kTensor && field.as_uint()) return Value::from_item(*field.as_uint());
    if (tag == Tag::kUtf16) return text_of_units(field.text);
    if (tag == Tag::kFloat && field.is(Kind::Int)) return Value::from_float(static_cast<double>(field.integer));
    if (tag == Tag::kFloat) return Value::from_float(field.is(Kind::Text) ? -0.0 : field.real);
    if (tag == Tag::kBigInt) {
      const std::string_view digits = std::string_view(field.text).substr(field.text.starts_with('-'));
      if (digits.empty() || digits.find_first_not_of("0123456789abcdef") != digits.npos) malformed();
      field.kind = Kind::BigInt;
      field.text = rebase(field.text, 16, 10);
      check_length(field.text);
      return std::move(field);
    }
    fail(Code::InvalidArgument, "A file cannot hold a handle or a function.");
  }

  std::string_view rest_;
  size_t open_arrays_;
  std::shared_ptr<const Value> latest_origin_;
  std::string latest_origin_wire_;
};

}  // namespace

std::string to_wire(const Value& value) {
  Packer packer;
  packer.value(value);
  return std::move(packer.out);
}

Value from_wire(std::span<const std::byte> bytes) {
  Unpacker unpacker(std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  Value value = unpacker.value(0);
  try {
    if (unpacker.has_shared) check_references(value);
  } catch (const Error& error) {
    fail(Code::Protocol, "The core was given a malformed value: ", error.what());
  }
  return value;
}

}  // namespace tensorspan
