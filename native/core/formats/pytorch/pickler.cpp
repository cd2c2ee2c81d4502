#include "core/formats/pytorch/pickler.h"

#include <bit>

#include "core/base/error.h"
#include "core/checkpoint/structure.h"
#include "core/formats/pytorch/stand_in.h"
#include "core/value/record.h"

namespace tensorspan::pytorch {
namespace {

using Kind = Value::Kind;

/// The restricted unpickler has LONG1, and not LONG4.
constexpr size_t kMaxIntegerBytes = 255;

}  // namespace

std::string Pickler::dump(const Value& root, WriteItem write_item) {
  Pickler pickler(std::move(write_item));
  pickler.out_.append("\x80\x02");
  pickler.value(root);
  pickler.out_ += '.';
  return std::move(pickler.out_);
}

void Pickler::number(char opcode, uint64_t value, unsigned width) {
  out_ += opcode;
  for (unsigned at = 0; at < width; ++at) out_ += static_cast<char>(value >> (8 * at));
}

template <typename Key, typename Write>
void Pickler::once(std::unordered_map<Key, uint32_t>& memo, Key key, Write&& write) {
  if (const auto found = memo.find(key); found != memo.end()) {
    return found->second < 256 ? number('h', found->second, 1) : number('j', found->second, 4);
  }
  write();
  memo_size_ < 256 ? number('q', memo_size_, 1) : number('r', memo_size_, 4);
  memo.emplace(std::move(key), memo_size_++);
}

void Pickler::integer(int64_t value) {
  const auto bits = static_cast<uint64_t>(value);
  if (bits <= UINT8_MAX) return number('K', bits, 1);
  if (bits <= UINT16_MAX) return number('M', bits, 2);
  if (value == static_cast<int32_t>(value)) return number('J', bits, 4);
  out_ += '\x8a';
  number(8, bits, 8);
}

void Pickler::big_integer(std::string_view decimal) {
  // Two's complement, lowest byte first. Subtracting each digit builds a negative number.
  const bool is_negative = decimal.starts_with('-');
  std::string digits(1, 0);
  for (const char character : decimal.substr(is_negative)) {
    digits += digits.back() & 0x80 ? '\xff' : '\0';
    int carry = is_negative ? '0' - character : character - '0';
    for (char& digit : digits) {
      carry += static_cast<unsigned char>(digit) * 10;
      digit = static_cast<char>(carry);
      carry >>= 8;
    }
    if (digits.back() == (digits[digits.size() - 2] & 0x80 ? '\xff' : '\0')) digits.pop_back();
    if (digits.size() > kMaxIntegerBytes) refuse("is an integer of over 2040 bits, which torch.load does not read.");
  }
  number('\x8a', digits.size(), 1);
  out_ += digits;
}

void Pickler::text(std::string_view utf8) {
  if (utf8.size() > UINT32_MAX) refuse("is longer than a pickle's strings can be.");
  number('X', utf8.size(), 4);
  out_ += utf8;
}

/// Protocol 2 has no bytes, so Python writes them as text to encode.
void Pickler::bytes(std::string_view data) {
  std::string latin1;
  for (const char character : data) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte >= 0x80) latin1 += static_cast<char>(0xc0 | byte >> 6);
    latin1 += static_cast<char>(byte & (byte >= 0x80 ? 0xbf : 0x7f));
  }
  call("_codecs.encode", [&] {
    text(latin1);
    text("latin1");
  });
}

void Pickler::dims(std::span<const int64_t> values) {
  tuple([&] {
    for (const int64_t each : values) integer(each);
  });
}

void Pickler::global(std::string_view name) {
  once(globals_, std::string(name), [&] {
    const size_t dot = name.rfind('.');
    const std::string_view module = name.substr(0, dot);
    out_.append("c").append(module == "builtins" ? "__builtin__" : module).append("\n");
    out_.append(name.substr(dot + 1)).append("\n");
  });
}

void Pickler::value(const Value& value) {
  switch (value.kind) {
    case Kind::Null:
      return none();
    case Kind::Bool:
      return boolean(value.integer != 0);
    case Kind::Int:
      return integer(value.integer);
    case Kind::BigInt:
      return big_integer(value.text);
    case Kind::Float:
      return number('G', __builtin_bswap64(std::bit_cast<uint64_t>(value.real)), 8);
    case Kind::Text:
      return is_utf8(value.text) ? text(value.text) : bytes(value.text);
    case Kind::Bytes:
      return bytes(value.text);
    case Kind::List:
      return list(value);
    case Kind::Tuple:
      return tuple([&] { children(value); });
    case Kind::Set:
      for (const Value& member : value.children) check_key(member);
      return call("builtins.set", [&] { list(value); });
    case Kind::Dict:
      if (is_stand_in(value)) refuse("is a dict with the keys that stand for a Python object. Save a PythonObject.");
      out_ += '}';
      return set_items(value);
    case Kind::Item: {
      const auto position = static_cast<size_t>(value.integer);
      return once(items_, position, [&] { write_item_(*this, position); });
    }
    case Kind::Record:
      return object(value);
    case Kind::Reference:
      refuse("is a shared value.");
  }
}

void Pickler::children(const Value& parent) {
  // A stand-in or a set takes more levels in the pickle than here.
  if (path_.size() + 4 > kMaxValueDepth) refuse("is nested too deeply.");
  for (size_t at = 0; at < parent.children.size(); ++at) {
    if (parent.is(Kind::Record)) text(record::kFieldNames[at]);
    path_.emplace_back(&parent, parent.is(Kind::Dict) ? at - at % 2 : at);
    value(parent.children[at]);
    path_.pop_back();
  }
}

void Pickler::list(const Value& parent) {
  out_ += "](";
  children(parent);
  out_ += 'e';
}

void Pickler::set_items(const Value& dict) {
  for (size_t at = 0; at < dict.children.size(); at += 2) check_key(dict.children[at]);
  out_ += '(';
  children(dict);
  out_ += 'u';
}

void Pickler::object(const Value& record) {
  if (!is_harmless(record)) {
    out_ += "}(";
    text(kStandInName);
    value(Value::from_text(record.text));
    text(kStandInUsesNew);
    boolean(record.integer != 0);
    children(record);
    out_ += 'u';
    return;
  }
  const auto field = [&](record::Field which, auto&& write) {
    if (record.children[which].is(Kind::Null)) return;
    path_.emplace_back(&record, which);
    write(record.children[which]);
    path_.pop_back();
  };
  global(record.text);
  field(record::kArgs, [&](const Value& args) {
    value(args);
    out_ += 'R';
  });
  field(record::kEntries, [&](const Value& entries) { set_items(entries); });
}

void Pickler::check_key(const Value& key) const {
  if (key.is(Kind::Record)) {
    if (is_harmless(key) && is_hashable(key)) return;
    refuse("has a " + quote(key.text) + " as a key or a member. A PyTorch file has a dict there, which cannot be one.");
  }
  if (key.kind >= Kind::List && !key.is(Kind::Tuple)) {
    refuse(std::string("has ") + describe(key.kind) + " as a key or a member.");
  }
  for (const Value& part : key.children) check_key(part);
}

void Pickler::refuse(const std::string& why) const {
  std::string path;
  for (const auto& [parent, at] : path_) path.append(path.empty() ? "" : ".").append(step_to(*parent, at));
  fail(Code::Unsupported, "the value", path_.empty() ? "" : " at " + quote(path), " ", why);
}

}  // namespace tensorspan::pytorch
