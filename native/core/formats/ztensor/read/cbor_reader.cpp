#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <unordered_set>

#include "core/formats/ztensor/cbor.h"

namespace tensorspan::ztensor::cbor {
namespace {

using Kind = Value::Kind;
using Wide = unsigned __int128;

constexpr size_t kMaxLenientDepth = 128;
/// A byte of a manifest can become a `Value` of some 80.
constexpr size_t kMaxValues = 4'000'000;
constexpr uint8_t kNull = 0xf6;
constexpr uint8_t kBreak = 0xff;

const char* name_of(Major major) {
  constexpr const char* kNames[] = {
      "an unsigned integer", "a negative integer",     "bytes", "text", "an array", "a map",
      "a tagged value",      "a float, a bool or null"};
  return kNames[static_cast<size_t>(major)];
}

/// A negative number is stored as -1 - n.
Value integer(Wide argument, bool is_negative) {
  if (argument <= std::numeric_limits<int64_t>::max()) {
    const auto small = static_cast<int64_t>(argument);
    return Value::from_int(is_negative ? -1 - small : small);
  }
  Value big = Value::of(Kind::BigInt);
  unsigned carry = is_negative ? 1 : 0;
  for (; argument != 0 || carry != 0; argument /= 10) {
    const unsigned digit = static_cast<unsigned>(argument % 10) + carry;
    big.text += static_cast<char>('0' + digit % 10);
    carry = digit / 10;
  }
  if (is_negative) big.text += '-';
  std::ranges::reverse(big.text);
  return big;
}

double from_half(uint64_t bits) {
  const int exponent = static_cast<int>(bits >> 10) & 31;
  const auto fraction = static_cast<double>(bits & 1023);
  double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -size : size;
}

}  // namespace

Major Reader::peek() const {
  if (at_ == bytes_.size()) refuse("an early end");
  return static_cast<Major>(static_cast<uint8_t>(bytes_[at_]) >> 5);
}

std::string_view Reader::take(uint64_t size) {
  if (size > bytes_.size() - at_) refuse("an early end");
  at_ += size;
  return bytes_.substr(at_ - size, size);
}

bool Reader::take_byte(uint8_t byte) {
  const bool is_next = at_ < bytes_.size() && static_cast<uint8_t>(bytes_[at_]) == byte;
  at_ += is_next;
  return is_next;
}

bool Reader::take_lenient_null() { return !is_strict_ && take_byte(kNull); }

void Reader::expect_end() const {
  if (at_ != bytes_.size()) refuse("bytes after its root");
}

Reader::Head Reader::head() {
  const size_t deepest = is_strict_ ? kMaxStrictDepth : kMaxLenientDepth;
  if (depth_ > deepest) refuse("nesting over ", deepest, " deep");
  const auto first = static_cast<uint8_t>(take(1)[0]);
  const auto info = static_cast<uint8_t>(first & 31);
  Head found{static_cast<Major>(first >> 5), info, info};
  if (info < 24) return found;
  if (info > 27) {
    if (info != 31 || found.major < Major::Bytes || found.major > Major::Map) refuse("a byte that starts no CBOR item");
    if (is_strict_) refuse("an indefinite length");
    return found;
  }
  const size_t size = size_t{1} << (info - 24);
  found.argument = 0;
  for (const char byte : take(size)) found.argument = found.argument << 8 | static_cast<uint8_t>(byte);
  const uint64_t least = size == 1 ? 24 : uint64_t{1} << (4 * size);
  if (is_strict_ && found.major != Major::Simple && found.argument < least) refuse("a number not in its shortest form");
  return found;
}

Reader::Head Reader::expect(Major major, std::string_view what) {
  const Head found = head();
  if (found.major != major) fail(Code::Format, what, " is ", name_of(found.major), ", not ", name_of(major), ".");
  return found;
}

uint64_t Reader::uint(std::string_view what) { return expect(Major::Unsigned, what).argument; }

std::string_view Reader::text(std::string_view what) { return string(expect(Major::Text, what)); }

std::string_view Reader::string(const Head& start) {
  std::string_view whole;
  if (start.is_indefinite()) {
    if (joined_.size() == kMaxValues) refuse("over ", kMaxValues, " strings in pieces");
    std::string& joined = joined_.emplace_back();
    while (!take_byte(kBreak)) {
      const Head piece = head();
      if (piece.major != start.major || piece.is_indefinite()) refuse("a string with a piece of another kind");
      joined += take(piece.argument);
    }
    whole = joined;
  } else {
    whole = take(start.argument);
  }
  if (start.major == Major::Text && !is_utf8(whole)) refuse("text that is not UTF-8");
  return whole;
}

Reader::Level Reader::enter(Major major, std::string_view what) {
  const Head start = expect(major, what);
  if (!start.is_indefinite() && start.argument > bytes_.size() - at_) {
    refuse(name_of(major), " of ", start.argument, " items, which cannot fit");
  }
  ++depth_;
  return {start.argument, start.is_indefinite(), {}};
}

size_t Reader::pairs_ahead(size_t least_size) {
  if (peek() != Major::Map) return 0;
  const size_t start = at_;
  const Head map = head();
  at_ = start;
  return map.is_indefinite() ? 0 : std::min<uint64_t>(map.argument, (bytes_.size() - at_) / least_size);
}

bool Reader::next(Level& level) {
  const bool has_more = level.is_indefinite ? !take_byte(kBreak) : level.left-- > 0;
  if (!has_more) --depth_;
  return has_more;
}

void Reader::check_key_order(Level& level, size_t start) const {
  const std::string_view key = bytes_.substr(start, at_ - start);
  if (is_strict_ && key <= level.last_key) refuse(key == level.last_key ? "a repeated key" : "keys out of order");
  level.last_key = key;
}

std::string_view Reader::text_key(Level& level) {
  const size_t start = at_;
  const std::string_view key = text("a name in its manifest");
  check_key_order(level, start);
  return key;
}

void Reader::skip_pair(Level& level) {
  const size_t start = at_;
  skip();
  check_key_order(level, start);
  skip();
}

void Reader::skip() {
  if (peek() == Major::Array) return each_item({}, [&] { skip(); });
  if (peek() == Major::Map) return each_key({}, [&](Level& level) { skip_pair(level); });
  const size_t start = at_;
  const Head found = head();
  if (found.major == Major::Bytes || found.major == Major::Text) string(found);
  if (found.major == Major::Simple) simple(found, start);
  if (found.major != Major::Tag) return;
  if (is_strict_) refuse("a tag");
  ++depth_;
  skip();
  --depth_;
}

Value Reader::simple(const Head& found, size_t start) const {
  if (found.info == 20 || found.info == 21) return Value::from_bool(found.info == 21);
  if (found.info == 22 || (found.info == 23 && !is_strict_)) return {};
  if (found.info < 25) refuse("the simple value ", found.argument);
  const double real = found.info == 25   ? from_half(found.argument)
                      : found.info == 26 ? std::bit_cast<float>(static_cast<uint32_t>(found.argument))
                                         : std::bit_cast<double>(found.argument);
  if (is_strict_ && Writer().real(real).bytes != bytes_.substr(start, at_ - start)) {
    refuse("a float not in its shortest form");
  }
  return Value::from_float(real);
}

Value Reader::tagged(uint64_t tag) {
  if (is_strict_) refuse("a tag");
  ++depth_;
  Value content = value();
  --depth_;
  // Tags 2 and 3 make integers of bytes. Any other only says how to take its content.
  if ((tag != 2 && tag != 3) || !content.is(Kind::Bytes)) return content;
  if (content.text.size() > sizeof(Wide)) refuse("an integer of over 128 bits");
  Wide argument = 0;
  for (const char byte : content.text) argument = argument << 8 | static_cast<uint8_t>(byte);
  return integer(argument, tag == 3);
}

Value Reader::dict() {
  Value dict = Value::of(Kind::Dict);
  std::unordered_set<std::string> seen;
  each_key("its attributes", [&](Level& level) {
    const size_t start = at_;
    Value key = value();
    check_key_order(level, start);
    if (key.is(Kind::List) || key.is(Kind::Dict)) refuse("an attribute whose key is ", describe(key.kind));
    if (!is_strict_) {
      std::string identity = key.is(Kind::BigInt) ? key.text : Writer().value(key, false).bytes;
      if (!seen.insert(std::move(identity)).second) refuse("a repeated key");
    }
    dict.children.push_back(std::move(key));
    dict.children.push_back(value());
  });
  return dict;
}

Value Reader::attributes() {
  Value attributes = dict();
  for (size_t at = 0; at < attributes.children.size(); at += 2) {
    const Value& key = attributes.children[at];
    if (!key.is(Kind::Text)) fail(Code::Format, "the name of an attribute is ", describe(key.kind), ", not text.");
  }
  return attributes;
}

Value Reader::value() {
  if (++value_count_ > kMaxValues) refuse("over ", kMaxValues, " values in attributes");
  if (peek() == Major::Map) return dict();
  if (peek() == Major::Array) {
    Value list = Value::of(Kind::List);
    each_item({}, [&] { list.children.push_back(value()); });
    return list;
  }
  const size_t start = at_;
  const Head found = head();
  switch (found.major) {
    case Major::Bytes:
      return Value::from_bytes(std::string(string(found)));
    case Major::Text:
      return Value::from_text(std::string(string(found)));
    case Major::Tag:
      return tagged(found.argument);
    case Major::Simple:
      return simple(found, start);
    default:
      return integer(found.argument, found.major == Major::Negative);
  }
}

}  // namespace tensorspan::ztensor::cbor
