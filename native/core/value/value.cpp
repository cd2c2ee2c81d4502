#include "core/value/value.h"

#include <utf8proc.h>

#include <charconv>
#include <cstdio>
#include <limits>

namespace tensorspan {
namespace {

constexpr size_t kQuotedBytes = 200;

/// The length of the character that `text` starts with, or 0 if that is not UTF-8.
size_t character_length(std::string_view text) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  if (bytes[0] < 0x80) return 1;
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t length = utf8proc_iterate(bytes, std::ssize(text), &code);
  return length > 0 ? static_cast<size_t>(length) : 0;
}

size_t position_of(const Value& dict, std::string_view key) {
  size_t at = dict.is(Value::Kind::Dict) ? 0 : dict.children.size();
  while (at < dict.children.size() && !(dict.children[at].is(Value::Kind::Text) && dict.children[at].text == key))
    at += 2;
  return at;
}

}  // namespace

Value Value::of(Kind kind, std::vector<Value> children) {
  Value value;
  value.kind = kind;
  value.children = std::move(children);
  return value;
}

Value Value::from_bool(bool truth) {
  Value value = of(Kind::Bool);
  value.integer = truth;
  return value;
}

Value Value::from_int(int64_t integer) {
  Value value = of(Kind::Int);
  value.integer = integer;
  return value;
}

Value Value::from_uint(uint64_t integer) {
  if (integer <= std::numeric_limits<int64_t>::max()) return from_int(static_cast<int64_t>(integer));
  Value value = of(Kind::BigInt);
  value.text = std::to_string(integer);
  return value;
}

Value Value::from_float(double real) {
  Value value = of(Kind::Float);
  value.real = real;
  return value;
}

Value Value::from_text(std::string text) {
  Value value = of(Kind::Text);
  value.text = std::move(text);
  return value;
}

Value Value::from_bytes(std::string bytes) {
  Value value = of(Kind::Bytes);
  value.text = std::move(bytes);
  return value;
}

Value Value::from_item(size_t position) {
  Value value = of(Kind::Item);
  value.integer = static_cast<int64_t>(position);
  return value;
}

std::optional<uint64_t> Value::as_uint() const {
  if (is(Kind::Int) && integer >= 0) return integer;
  uint64_t parsed = 0;
  if (is(Kind::BigInt) && std::from_chars(text.data(), text.data() + text.size(), parsed).ec == std::errc{})
    return parsed;
  return std::nullopt;
}

const Value* Value::find(std::string_view key) const {
  const size_t at = position_of(*this, key);
  return at < children.size() ? &children[at + 1] : nullptr;
}

void Value::set(std::string_view key, Value value) {
  const size_t at = position_of(*this, key);
  if (at < children.size()) {
    children[at + 1] = std::move(value);
  } else {
    append(std::string(key), std::move(value));
  }
}

void Value::append(std::string key, Value value) {
  children.push_back(from_text(std::move(key)));
  children.push_back(std::move(value));
}

std::optional<Value> Value::take(std::string_view key) {
  const auto entry = children.begin() + static_cast<ptrdiff_t>(position_of(*this, key));
  if (entry == children.end()) return std::nullopt;
  Value value = std::move(entry[1]);
  children.erase(entry, entry + 2);
  return value;
}

const char* describe(Value::Kind kind) {
  static constexpr const char* kNames[] = {"null",
                                           "a boolean",
                                           "an integer",
                                           "an integer past 64 bits",
                                           "a float",
                                           "text",
                                           "bytes",
                                           "a list",
                                           "a tuple",
                                           "a set",
                                           "a dict",
                                           "a tensor",
                                           "a Python object",
                                           "a shared value"};
  return kNames[static_cast<size_t>(kind)];
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const size_t length = character_length(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

std::string quote(std::string_view text) {
  std::string out = "\"";
  while (!text.empty() && out.size() < kQuotedBytes) {
    const auto lead = static_cast<unsigned char>(text[0]);
    const size_t length = character_length(text);
    const bool is_control =
        lead < 0x20 || lead == 0x7f || (lead == 0xc2 && length == 2 && static_cast<unsigned char>(text[1]) < 0xa0);
    if (length == 0 || is_control) {
      char escape[8];
      std::snprintf(escape, sizeof escape, "\\x%02x", lead);
      out += escape;
      text.remove_prefix(1);
    } else {
      out += text.substr(0, length);
      text.remove_prefix(length);
    }
  }
  return out + (text.empty() ? "\"" : "...\"");
}

}  // namespace tensorspan
