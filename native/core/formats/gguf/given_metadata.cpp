#include "core/formats/gguf/given_metadata.h"

#include <algorithm>

#include "core/formats/gguf/metadata.h"
#include "core/formats/gguf/spec.h"
#include "core/value/json.h"
#include "core/value/typed.h"

namespace tensorspan::gguf {
namespace {

/// The first element of a list, or else the value itself.
const Value& sample_of(const Value& value) { return value.children.empty() ? value : value.children[0]; }

bool is_string(const Value& value) { return value.is(Value::Kind::Text) || value.is(Value::Kind::Bytes); }

/// The number, boolean or list that `text` spells in JSON, or else `text`.
Value spelled_by(const Value& text) {
  if (text.text == "True" || text.text == "False") return Value::from_bool(text.text == "True");
  try {
    Value value = parse_json(text.text);
    return is_string(value) || value.is(Value::Kind::Null) || value.is(Value::Kind::Dict) ? text : value;
  } catch (const Error&) {
    return text;
  }
}

/// Whether a key that the source lacks is one of those whose values are mostly not text.
bool is_setting(std::string_view key, const std::string& architecture) {
  return key.starts_with(architecture + ".") || key.starts_with("tokenizer.ggml.") || key == kAlignmentKey ||
         key.starts_with("general.sampling.") || key == "general.file_type" || key == "general.quantization_version";
}

void take_type_of(const Value& old, const std::string& key, Value& value) {
  const auto refuse = [&](std::string_view wanted) {
    fail(Code::InvalidArgument, "The metadata ", quote(key), " must be ", wanted, " for llama.cpp; got ",
         value.is(Value::Kind::Text)                                  ? quote(value.text)
         : value.is(Value::Kind::Int) || value.is(Value::Kind::Float) ? to_json(value)
                                                                      : describe(value.kind),
         ".");
  };
  if (is_string(old)) {
    if (!is_string(value)) refuse("text");
    return;
  }
  if (value.is(Value::Kind::Text)) value = spelled_by(value);
  const Value& sample = sample_of(old);
  if (is_string(sample) || sample.is(Value::Kind::List)) {
    if (!value.is(Value::Kind::List)) refuse("a list");
    return;
  }
  // A type that the caller has chosen stays.
  if (sample_of(value).stored_as) return;
  const std::optional<DType> dtype = sample.is(Value::Kind::Bool)    ? DType::Bool
                                     : sample.stored_as              ? sample.stored_as
                                     : sample.is(Value::Kind::Float) ? std::optional(DType::Float32)
                                     : sample.is(Value::Kind::Int)
                                         ? std::optional(old.is(Value::Kind::List) ? DType::Int32 : DType::UInt32)
                                         : std::nullopt;
  if (dtype && !(dtype == DType::Float32 ? round_to_float32(value) : set_type(value, *dtype)))
    refuse(info(*dtype).name);
}

}  // namespace

Value type_given_metadata(Value given, const Value& source) {
  const Value* named = given.find(kArchitectureKey) ? given.find(kArchitectureKey) : source.find(kArchitectureKey);
  if (named == nullptr) return given;
  const std::string architecture = named->text;
  for (size_t at = 0; at < given.children.size(); at += 2) {
    const std::string& key = given.children[at].text;
    Value& value = given.children[at + 1];
    const bool is_read = key.starts_with("general.") || key.starts_with("tokenizer.") || key.starts_with("adapter.") ||
                         key.starts_with(architecture + ".");
    if (!is_read) continue;
    if (const Value* old = source.find(key)) {
      take_type_of(unpacked(*old), key, value);
    } else if (value.is(Value::Kind::Text) && is_setting(key, architecture)) {
      value = spelled_by(value);
    }
  }
  return given;
}

}  // namespace tensorspan::gguf
