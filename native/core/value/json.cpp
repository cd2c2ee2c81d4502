#include "core/value/json.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "core/value/json_events.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;

Value parse_number(std::string_view spelling) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (spelling == "NaN") return Value::from_float(std::numeric_limits<double>::quiet_NaN());
  if (spelling == "Infinity") return Value::from_float(kInfinity);
  if (spelling == "-Infinity") return Value::from_float(-kInfinity);
  if (spelling.find_first_not_of("0123456789-+.eE") != spelling.npos) {
    fail(Code::Format, "its JSON has ", quote(spelling), ", which is not a number.");
  }
  const char* end = spelling.data() + spelling.size();
  if (spelling.find_first_of(".eE") == spelling.npos) {
    int64_t integer = 0;
    if (std::from_chars(spelling.data(), end, integer).ec == std::errc{}) return Value::from_int(integer);
    Value big = Value::of(Kind::BigInt);
    big.text = spelling;
    return big;
  }
  double real = 0;
  if (std::from_chars(spelling.data(), end, real).ec != std::errc{}) {
    fail(Code::Format, "its JSON has ", quote(spelling), ", which is outside the range of a float.");
  }
  return Value::from_float(real);
}

class Builder {
 public:
  void null() { add({}); }
  void boolean(bool truth) { add(Value::from_bool(truth)); }
  void number(std::string_view spelling) { add(parse_number(spelling)); }
  void text(std::string_view text) { add(Value::from_text(std::string(text))); }
  void key(std::string_view key) { text(key); }
  void open(Kind kind) { open_.push_back(Value::of(kind)); }
  void close() {
    Value value = std::move(open_.back());
    open_.pop_back();
    if (value.is(Kind::Dict)) check_keys(value);
    add(std::move(value));
  }

  Value root;

 private:
  void add(Value&& value) { (open_.empty() ? root : open_.back().children.emplace_back()) = std::move(value); }

  void check_keys(const Value& dict) {
    keys_.clear();
    for (size_t at = 0; at < dict.children.size(); at += 2) keys_.push_back(dict.children[at].text);
    std::sort(keys_.begin(), keys_.end());
    const auto repeated = std::adjacent_find(keys_.begin(), keys_.end());
    if (repeated != keys_.end()) fail(Code::Format, "its JSON has the key ", quote(*repeated), " twice.");
  }

  std::vector<Value> open_;
  std::vector<std::string_view> keys_;
};

/// As Python's `repr` spells it.
void append_float(std::string& out, double real) {
  if (!std::isfinite(real)) {
    out += std::isnan(real) ? "NaN" : real > 0 ? "Infinity" : "-Infinity";
    return;
  }
  const bool is_fixed = real == 0 || (std::abs(real) >= 1e-4 && std::abs(real) < 1e16);
  char buffer[40];
  const auto format = is_fixed ? std::chars_format::fixed : std::chars_format::scientific;
  const std::string_view spelling(buffer, std::to_chars(buffer, std::end(buffer), real, format).ptr);
  out += spelling;
  if (is_fixed && spelling.find('.') == spelling.npos) out += ".0";
}

void append_value(std::string& out, const Value& value) {
  switch (value.kind) {
    case Kind::Null:
      out += "null";
      return;
    case Kind::Bool:
      out += value.integer ? "true" : "false";
      return;
    case Kind::Int:
      out += std::to_string(value.integer);
      return;
    case Kind::BigInt:
      if (value.text.size() - value.text.starts_with('-') > std::numeric_limits<double>::max_exponent10) {
        fail(Code::Unsupported, "JSON cannot hold an integer of more than 308 digits.");
      }
      out += value.text;
      return;
    case Kind::Float:
      return append_float(out, value.real);
    case Kind::Text:
      if (!is_utf8(value.text))
        fail(Code::Unsupported, "JSON cannot hold ", quote(value.text), ", which is not UTF-8.");
      return append_json_text(out, value.text);
    case Kind::List:
    case Kind::Tuple:
    case Kind::Dict:
      break;
    default:
      fail(Code::Unsupported, "JSON cannot hold ", describe(value.kind), ".");
  }
  const bool is_dict = value.is(Kind::Dict);
  out += is_dict ? '{' : '[';
  for (size_t at = 0; at < value.children.size(); ++at) {
    const Value& child = value.children[at];
    if (is_dict && at % 2 == 0 && !child.is(Kind::Text)) {
      fail(Code::Unsupported, "JSON cannot hold a key that is ", describe(child.kind), ".");
    }
    if (at > 0) out += is_dict && at % 2 == 1 ? ':' : ',';
    append_value(out, child);
  }
  out += is_dict ? '}' : ']';
}

}  // namespace

Value parse_json(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::string json(text);
  Builder builder;
  read_json_events(json, "its JSON", builder);
  return std::move(builder.root);
}

void append_json_text(std::string& out, std::string_view text) {
  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
  out += '"';
  size_t written = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    if (byte >= 0x20 && byte != '"' && byte != '\\') continue;
    out += text.substr(written, at - written);
    written = at + 1;
    if (const size_t found = kEscaped.find(text[at]); found != kEscaped.npos) {
      out += {'\\', "\"\\bfnrt"[found]};
    } else {
      out += {'\\', 'u', '0', '0', "01"[byte >> 4], "0123456789abcdef"[byte & 15]};
    }
  }
  out += text.substr(written);
  out += '"';
}

std::string to_json(const Value& value) {
  std::string out;
  append_value(out, value);
  return out;
}

}  // namespace tensorspan
