#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "core/formats/ztensor/cbor.h"

namespace tensorspan::ztensor::cbor {
namespace {

using Kind = Value::Kind;

void append(std::string& bytes, unsigned first, uint64_t argument, size_t size) {
  bytes += static_cast<char>(first);
  while (size-- > 0) bytes += static_cast<char>(argument >> (8 * size));
}

/// Empty unless a half holds the number exactly.
std::optional<uint64_t> to_half(double number) {
  if (std::isnan(number)) return 0x7e00;
  const uint64_t sign = std::signbit(number) ? 0x8000 : 0;
  const double size = std::fabs(number);
  if (std::isinf(size)) return sign | 0x7c00;
  if (size > 65504) return std::nullopt;
  const int exponent = size == 0 ? -14 : std::max(std::ilogb(size), -14);
  const double steps = std::ldexp(size, 10 - exponent);
  if (steps != std::floor(steps)) return std::nullopt;
  // A normal number's leading bit carries into the exponent.
  return sign | ((static_cast<uint64_t>(exponent + 14) << 10) + static_cast<uint64_t>(steps));
}

/// The argument of an integer outside int64. Empty past 64 bits.
std::optional<uint64_t> argument_of(std::string_view digits) {
  const bool is_negative = digits.starts_with('-');
  digits.remove_prefix(is_negative ? 1 : 0);
  if (digits.size() > 20) return std::nullopt;
  unsigned __int128 size = 0;
  for (const char digit : digits) size = size * 10 + static_cast<unsigned>(digit - '0');
  size -= is_negative ? 1 : 0;
  if (size > std::numeric_limits<uint64_t>::max()) return std::nullopt;
  return static_cast<uint64_t>(size);
}

void write_sorted(Writer& writer, const Value& dict) {
  std::vector<std::pair<std::string, const Value*>> pairs;
  for (size_t at = 0; at < dict.children.size(); at += 2) {
    pairs.emplace_back(Writer().value(dict.children[at], true).bytes, &dict.children[at + 1]);
  }
  std::ranges::sort(pairs, {}, [](const auto& pair) { return std::string_view(pair.first); });
  for (const auto& [key, value] : pairs) writer.raw(key).value(*value, true);
}

}  // namespace

Writer& Writer::raw(std::string_view encoded) {
  bytes += encoded;
  return *this;
}

Writer& Writer::head(Major major, uint64_t argument) {
  const unsigned first = static_cast<unsigned>(major) << 5;
  if (argument < 24) {
    bytes += static_cast<char>(first | argument);
  } else {
    const unsigned power = argument <= 0xff ? 0 : argument <= 0xffff ? 1 : argument <= 0xffffffff ? 2 : 3;
    append(bytes, first | (24 + power), argument, size_t{1} << power);
  }
  return *this;
}

Writer& Writer::real(double number) {
  if (const auto half = to_half(number)) {
    append(bytes, 0xf9, *half, 2);
  } else if (std::fabs(number) <= std::numeric_limits<float>::max() && static_cast<float>(number) == number) {
    append(bytes, 0xfa, std::bit_cast<uint32_t>(static_cast<float>(number)), 4);
  } else {
    append(bytes, 0xfb, std::bit_cast<uint64_t>(number), 8);
  }
  return *this;
}

Writer& Writer::value(const Value& data, bool sorts_keys) {
  switch (data.kind) {
    case Kind::Null:
      return head(Major::Simple, 22);
    case Kind::Bool:
      return head(Major::Simple, data.integer != 0 ? 21 : 20);
    case Kind::Int:
      if (data.integer < 0) return head(Major::Negative, static_cast<uint64_t>(-1 - data.integer));
      return uint(static_cast<uint64_t>(data.integer));
    case Kind::BigInt:
      return head(data.text.starts_with('-') ? Major::Negative : Major::Unsigned, argument_of(data.text).value());
    case Kind::Float:
      return real(data.real);
    case Kind::Text:
      return text(data.text);
    case Kind::Bytes:
      return head(Major::Bytes, data.text.size()).raw(data.text);
    case Kind::List:
      array(data.children.size());
      break;
    case Kind::Dict:
      map(data.children.size() / 2);
      if (!sorts_keys) break;
      write_sorted(*this, data);
      return *this;
    default:
      fail(Code::Unsupported, "zTensor attributes cannot hold ", describe(data.kind), ".");
  }
  for (const Value& inner : data.children) value(inner, sorts_keys);
  return *this;
}

bool can_hold(const Value& value, size_t depth) {
  if (depth > kMaxStrictDepth) return false;
  if (value.is(Kind::Tuple) || value.is(Kind::Set) || value.kind >= Kind::Item) return false;
  if (value.is(Kind::BigInt)) return argument_of(value.text).has_value();
  if (value.is(Kind::Text)) return is_utf8(value.text);
  for (size_t at = 0; at < value.children.size(); ++at) {
    const Value& inner = value.children[at];
    const bool is_key = value.is(Kind::Dict) && at % 2 == 0;
    if (is_key && (inner.is(Kind::List) || inner.is(Kind::Dict) || std::isnan(inner.real))) return false;
    if (!can_hold(inner, depth + 1)) return false;
  }
  return true;
}

}  // namespace tensorspan::ztensor::cbor
