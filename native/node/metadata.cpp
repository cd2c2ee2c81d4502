#include "node/metadata.h"

#include "core/value/text.h"
#include "core/value/typed.h"

namespace tensorspan {
namespace {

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
  list.units = std::make_unique_for_overwrite<char16_t[]>(all.size() - count * sizeof(uint32_t));
  list.ends.reserve(count);
  char16_t* out = list.units.get();
  for_each_packed_text(*list.packed, [&](std::string_view text) {
    if (char16_t* end = to_utf16(text, out)) {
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
