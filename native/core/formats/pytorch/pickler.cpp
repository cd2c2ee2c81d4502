#include "core/formats/pytorch/pickler.h"

#include <bit>

#include "core/base/error.h"
#include "core/checkpoint/rules.h"
#include "core/checkpoint/structure.h"
#include "core/formats/pytorch/pickle_text.h"
#include "core/formats/pytorch/stand_in.h"
#include "core/value/origin.h"

namespace tensorspan::pytorch {
namespace {

using Kind = Value::Kind;

/// The restricted unpickler has LONG1, and not LONG4.
constexpr size_t kMaxIntegerBytes = 255;

}  // namespace

Pickler::Result Pickler::dump(const Value& root, Objects objects, WriteItem write_item) {
  Pickler pickler(root, objects, std::move(write_item));
  pickler.out_.append("\x80\x02");
  pickler.value(root);
  pickler.out_ += '.';
  return {std::move(pickler.out_), std::move(pickler.replaced_)};
}

void Pickler::number(char opcode, uint64_t value, unsigned width) {
  out_ += opcode;
  for (unsigned at = 0; at < width; ++at) out_ += static_cast<char>(value >> (8 * at));
}

uint32_t Pickler::put() {
  memo_size_ < 256 ? number('q', memo_size_, 1) : number('r', memo_size_, 4);
  return memo_size_++;
}

void Pickler::get(uint32_t slot) { slot < 256 ? number('h', slot, 1) : number('j', slot, 4); }

void Pickler::once(const std::string& key, const std::function<void()>& write) {
  if (const auto found = named_slots_.find(key); found != named_slots_.end()) return get(found->second);
  write();
  named_slots_.emplace(key, put());
}

void Pickler::remember(const Value& value) {
  if (value.identity != 0 || under_construction_ > 0) value_slots_.emplace(&value, put());
}

/// A part that mentions the value starts to write it again. That ends, since the list or the object which holds the
/// mention is remembered by then. Python's own pickler does the same.
bool Pickler::construct(const Value& value, const std::function<void()>& write) {
  under_construction_ += value.identity != 0;
  write();
  under_construction_ -= value.identity != 0;
  const auto written = value_slots_.find(&value);
  if (written == value_slots_.end()) return remember(value), true;
  out_ += '0';
  get(written->second);
  return false;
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
  const std::string digits = integer_of_decimal(decimal).value();
  if (digits.size() > kMaxIntegerBytes) refuse("is an integer of over 2040 bits, which torch.load does not read.");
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
  once(std::string(name), [&] {
    const size_t dot = name.rfind('.');
    const std::string_view module = name.substr(0, dot);
    out_.append("c").append(module == "builtins" ? "__builtin__" : module).append("\n");
    out_.append(name.substr(dot + 1)).append("\n");
  });
}

void Pickler::value(const Value& mention) {
  const Value& value = shared_.resolve(mention);
  if (value.identity != 0 || under_construction_ > 0) {
    if (const auto found = value_slots_.find(&value); found != value_slots_.end()) return get(found->second);
  }
  if (!value.origin || !write_as_origin(value)) plain(value);
}

void Pickler::plain(const Value& value) {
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
      out_ += ']';
      remember(value);
      return append_all(value);
    case Kind::Tuple:
      return void(construct(value, [&] { tuple([&] { children(value); }); }));
    case Kind::Set:
      return set(value, value);
    case Kind::Dict:
      if (is_stand_in(value)) refuse("is a dict with the keys that stand for a Python object. Save a PythonObject.");
      return mapping(value, value);
    case Kind::Item:
      return item(value);
    case Kind::Record:
      return object(value);
    case Kind::Reference:
      return this->value(value);
  }
}

void Pickler::child(const Value& parent, size_t at) {
  // A stand-in or a set takes more levels in the pickle than here.
  if (path_.size() + 4 > kMaxValueDepth) refuse("is nested too deeply.");
  path_.emplace_back(&parent, parent.is(Kind::Dict) ? at - at % 2 : at);
  value(parent.children[at]);
  path_.pop_back();
}

void Pickler::children(const Value& parent, size_t first) {
  for (size_t at = first; at < parent.children.size(); ++at) child(parent, at);
}

void Pickler::append_all(const Value& list) {
  out_ += '(';
  children(list);
  out_ += 'e';
}

void Pickler::set_all(const Value& pairs) {
  out_ += '(';
  if (pairs.is(Kind::Dict)) {
    for (size_t at = 0; at < pairs.children.size(); at += 2) {
      // Only the tensors among a dict's values have names, and so are stored.
      for_each_position(pairs.children[at], [&](int64_t) { refuse("has a tensor as a key or a member."); });
      check_key(pairs.children[at]);
    }
    children(pairs);
  } else {
    for (const Value& pair : pairs.children) {
      check_key(pair.children[0]);
      children(pair);
    }
  }
  out_ += 'u';
}

void Pickler::mapping(const Value& owner, const Value& pairs) {
  start_mapping(owner);
  remember(owner);
  set_all(pairs);
  finish_mapping(owner);
}

void Pickler::set(const Value& owner, const Value& members) {
  for (const Value& member : members.children) check_key(member);
  construct(owner, [&] {
    call(origin::name_of(owner) == origin::kFrozenSet ? origin::kFrozenSet : "builtins.set", [&] {
      out_ += ']';
      append_all(members);
    });
  });
}

void Pickler::check_key(const Value& mention) {
  const Value& key = shared_.resolve(mention);
  const std::string_view was = origin::name_of(key);
  if (was == origin::kFrozenSet || (key.is(Kind::Item) && was != origin::kNumPyArray)) return;
  if (key.is(Kind::Record)) {
    if (objects_ == Objects::Keep || (!is_stand_in_for(key) && is_harmless_(key) && is_hashable(key))) return;
    refuse("has a " + quote(key.text) + " as a key or a member, and Python could not hash what the file would have.");
  }
  if (key.kind >= Kind::List && !key.is(Kind::Tuple)) {
    refuse(std::string("has ") + describe(key.kind) + " as a key or a member.");
  }
  for (const Value& part : mention.children) check_key(part);
}

void Pickler::refuse(const std::string& why) const {
  std::string path;
  for (const auto& [parent, at] : path_) path.append(path.empty() ? "" : ".").append(step_to(*parent, at));
  fail(Code::Unsupported, "the value", path_.empty() ? "" : " at " + quote(path), " ", why);
}

}  // namespace tensorspan::pytorch
