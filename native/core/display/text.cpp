#include "core/display/text.h"

#include <utf8proc.h>

#include <charconv>
#include <cmath>
#include <cstdio>

#include "core/value/typed.h"

namespace tensorspan::display {
namespace {

using Kind = Value::Kind;

constexpr size_t kShownItems = 6;
/// This is more than `printable` keeps.
constexpr size_t kKeptBytes = 1024;

bool is_hidden(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_ZL ||
         category == UTF8PROC_CATEGORY_ZP;
}

std::string escape(const char* prefix, int digits, uint32_t code) {
  char out[16];
  std::snprintf(out, sizeof out, "\\%s%0*x", prefix, digits, code);
  return out;
}

std::string digits_of(double value, std::chars_format format, int precision) {
  char out[400];
  return {out, std::to_chars(out, out + sizeof out, value, format, precision).ptr};
}

std::string format_nested(const Value& value, bool is_inner) {
  if (is_packed(value)) return plural(static_cast<uint64_t>(value.integer), "item");
  switch (value.kind) {
    case Kind::Null:
      return "null";
    case Kind::Bool:
      return value.integer ? "true" : "false";
    case Kind::Int:
      return std::to_string(value.integer);
    case Kind::Float:
      return format_number(value.real);
    case Kind::Text:
      return is_inner ? quote(value.text) : value.text.substr(0, kKeptBytes);
    case Kind::BigInt:
    case Kind::Record:
      return value.text.substr(0, kKeptBytes);
    case Kind::Bytes:
      return plural(value.text.size(), "byte");
    case Kind::Item:
    case Kind::Reference:
      return describe(value.kind);
    default:
      break;
  }
  const bool is_dict = value.is(Kind::Dict);
  const size_t count = value.children.size() / (is_dict ? 2 : 1);
  const size_t shown = is_inner ? 0 : std::min(count, kShownItems);
  std::string out = is_dict ? "{" : "[";
  for (size_t at = 0; at < shown; ++at) {
    if (at > 0) out += ", ";
    if (is_dict) out += format_nested(value.children[2 * at], true) + ": ";
    out += format_nested(value.children[is_dict ? 2 * at + 1 : at], true);
  }
  if (shown < count) out += shown == 0 ? "…" : ", … " + format_count(count - shown) + " more";
  return out + (is_dict ? "}" : "]");
}

}  // namespace

std::string printable(std::string_view text, size_t limit) {
  std::string out;
  for (size_t count = 0; !text.empty() && count < limit; ++count) {
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    int32_t code = 0;
    const utf8proc_ssize_t found = utf8proc_iterate(bytes, std::ssize(text), &code);
    const size_t length = found > 0 ? static_cast<size_t>(found) : 1;
    if (found <= 0) {
      out += escape("x", 2, bytes[0]);
    } else if (code == '\n' || code == '\r' || code == '\t') {
      out += code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    } else if (is_hidden(code)) {
      out += code > 0xffff ? escape("U", 8, static_cast<uint32_t>(code)) : escape("u", 4, static_cast<uint32_t>(code));
    } else {
      out += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return text.empty() ? out : out + "…";
}

std::string format_count(uint64_t count) {
  std::string out = std::to_string(count);
  for (size_t at = out.size(); at > 3;) out.insert(at -= 3, 1, ',');
  return out;
}

std::string plural(uint64_t count, std::string_view one) {
  return format_count(count) + " " + std::string(one) + (count == 1 ? "" : "s");
}

std::string format_bytes(double bytes) {
  static constexpr const char* kUnits[] = {" B", " KiB", " MiB", " GiB", " TiB", " PiB"};
  size_t unit = 0;
  for (; bytes >= 1023.5 && unit + 1 < std::size(kUnits); ++unit) bytes /= 1024;
  return digits_of(bytes, std::chars_format::fixed,
                   unit == 0 || bytes >= 99.95 ? 0
                   : bytes < 9.995             ? 2
                                               : 1) +
         kUnits[unit];
}

std::string format_number(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::abs(value) < 1e9 && value == std::trunc(value)) return digits_of(value, std::chars_format::fixed, 0);
  return digits_of(value, std::chars_format::general, 5);
}

std::string format_value(const Value& value) { return format_nested(value, false); }

}  // namespace tensorspan::display
