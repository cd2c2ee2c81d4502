#include "node/metadata.h"

#include <bit>

#include "core/value/typed.h"

namespace tensorspan {
namespace {

/// Characters are widened this many at a time, for as long as they are ASCII.
constexpr size_t kStep = 16;
using Bytes = uint8_t __attribute__((vector_size(kStep)));
using Units = uint16_t __attribute__((vector_size(2 * kStep)));

/// Writes `kStep` units, and returns how many of them are ASCII.
size_t widen(const char* text, char16_t* out) {
  Bytes bytes;
  uint64_t halves[2];
  std::memcpy(&bytes, text, kStep);
  std::memcpy(halves, text, kStep);
  const Units units = __builtin_convertvector(bytes, Units);
  std::memcpy(out, &units, sizeof units);
  constexpr uint64_t kHighBits = 0x8080808080808080;
  const auto low = static_cast<size_t>(std::countr_zero(halves[0] & kHighBits)) / 8;
  const auto high = static_cast<size_t>(std::countr_zero(halves[1] & kHighBits)) / 8;
  return low + (low == 8 ? high : 0);
}

/// Returns the end of the units, or null if `text` is not UTF-8. Reads past the text up to `limit`, and writes up to
/// `kStep` units past their end.
char16_t* to_utf16(std::string_view text, const char* limit, char16_t* out) {
  static constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  const char* at = text.data();
  const char* const end = at + text.size();
  while (at < end) {
    const auto lead = static_cast<unsigned char>(*at);
    if (lead < 0x80) {
      *out = lead;
      const size_t run = limit - at < static_cast<ptrdiff_t>(kStep) ? 1 : widen(at, out);
      const size_t count = std::min(run, static_cast<size_t>(end - at));
      at += count;
      out += count;
      continue;
    }
    const int length = std::countl_one(lead);
    if (length < 2 || length > 4 || end - at < length) return nullptr;
    uint32_t code = lead & (0x7fU >> length);
    for (int more = 1; more < length; ++more) {
      if ((at[more] & 0xc0) != 0x80) return nullptr;
      code = code << 6 | (static_cast<uint32_t>(at[more]) & 0x3f);
    }
    if (code < kLeast[length] || code > 0x10ffff || code >> 11 == 0x1b) return nullptr;
    if (code > 0xffff) *out++ = static_cast<char16_t>(0xd7c0 + (code >> 10));
    *out++ = static_cast<char16_t>(code > 0xffff ? 0xdc00 | (code & 0x3ff) : code);
    at += length;
  }
  return out;
}

/// A buffer of the addon's own making starts at the start of its memory, so any typed array can view it.
Napi::Value copy_of(Napi::Env env, const void* data, size_t size) {
  return Napi::Buffer<char>::Copy(env, static_cast<const char*>(data), size);
}

}  // namespace

MetadataOut::MetadataOut(const Value& metadata) {
  for (size_t at = 0; at < metadata.children.size(); at += 2) {
    const Value& key = metadata.children[at];
    const Value& value = metadata.children[at + 1];
    values.children.push_back(key);
    values.children.push_back(is_packed(value) ? Value{} : value);
    if (Value type = type_of(value); !type.is(Value::Kind::Null)) types.append(key.text, std::move(type));
    if (is_packed(value)) lists_.push_back({&key, &value, {}, {}, {}});
    if (is_packed_texts(value)) transcode(lists_.back());
  }
}

void MetadataOut::transcode(List& list) {
  const std::string& all = list.packed->text;
  const auto count = static_cast<size_t>(list.packed->integer);
  list.units = std::make_unique_for_overwrite<char16_t[]>(all.size() - count * sizeof(uint32_t) + kStep);
  list.ends.reserve(count);
  char16_t* out = list.units.get();
  for_each_packed_text(*list.packed, [&](std::string_view text) {
    if (char16_t* end = to_utf16(text, all.data() + all.size(), out)) {
      out = end;
    } else {
      list.binary.emplace_back(list.ends.size(), text);
    }
    list.ends.push_back(static_cast<uint32_t>(out - list.units.get()));
  });
}

napi_value MetadataOut::deliver_lists(Napi::Env env) const {
  auto lists = Napi::Array::New(env);
  for (const List& list : lists_) {
    auto fields = Napi::Object::New(env);
    fields.Set("key", list.key->text);
    if (is_packed_numbers(*list.packed)) {
      fields.Set("dtype", std::string(info(*list.packed->stored_as).name));
      fields.Set("numbers", copy_of(env, list.packed->text.data(), list.packed->text.size()));
    } else {
      // Given a Napi::String, `Set` would take it through UTF-8 and back.
      const napi_value text = Napi::String::New(env, list.units.get(), list.ends.empty() ? 0 : list.ends.back());
      fields.Set("text", text);
      fields.Set("ends", copy_of(env, list.ends.data(), list.ends.size() * sizeof(uint32_t)));
      auto binary = Napi::Array::New(env);
      for (const auto& [position, bytes] : list.binary) {
        auto element = Napi::Object::New(env);
        element.Set("position", static_cast<double>(position));
        element.Set("bytes", copy_of(env, bytes.data(), bytes.size()));
        binary.Set(binary.Length(), element);
      }
      fields.Set("binary", binary);
    }
    lists.Set(lists.Length(), fields);
  }
  return lists;
}

}  // namespace tensorspan
