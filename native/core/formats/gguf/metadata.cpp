#include "core/formats/gguf/metadata.h"

#include <cmath>
#include <limits>
#include <unordered_set>

#include "core/codec/shuffle.h"
#include "core/formats/gguf/spec.h"
#include "core/value/typed.h"
#include "core/value/wire.h"

namespace tensorspan::gguf {
namespace {

using Kind = Value::Kind;

constexpr size_t kMaxKeyLength = 65535;

/// The endings of the keys that llama.cpp reads as float32, and refuses in any other type.
constexpr std::string_view kFloatKeys[] = {
    "tokenizer.ggml.scores",
    ".attention.layer_norm_epsilon",
    ".attention.layer_norm_rms_epsilon",
    ".attention.group_norm_epsilon",
    ".attention.max_alibi_bias",
    ".attention.clamp_kqv",
    ".attention.scale",
    ".attention.output_scale",
    ".attention.temperature_scale",
    ".attention.value_scale",
    ".rope.freq_base",
    ".rope.freq_base_swa",
    ".rope.scale_linear",
    ".rope.scaling.factor",
    ".rope.scaling.alpha",
    ".rope.scaling.attn_factor",
    ".rope.scaling.yarn_log_multiplier",
    ".rope.scaling.yarn_ext_factor",
    ".rope.scaling.yarn_attn_factor",
    ".rope.scaling.yarn_beta_fast",
    ".rope.scaling.yarn_beta_slow",
    "_logit_softcapping",
    ".logit_scale",
    ".residual_scale",
    ".embedding_scale",
    ".expert_weights_scale",
    ".expert_group_scale",
    ".activation_sparsity_scale",
    ".swiglu_clamp_exp",
    ".swiglu_clamp_shexp",
    "adapter.lora.alpha",
    ".vision.image_mean",
    ".vision.image_std",
};

class Budget {
 public:
  void spend(uint64_t count) {
    if (count > left_) fail(Code::TooLarge, "the metadata is over the limit of ", kMaxValues, " values.");
    left_ -= count;
  }

 private:
  uint64_t left_ = kMaxValues;
};

class Reader {
 public:
  explicit Reader(Cursor& cursor) : cursor_(cursor) {}

  Value value() {
    budget_.spend(kContainerValues);
    const uint32_t type = read_type();
    if (type == kTextType) return Value::from_text(cursor_.take(cursor_.length()));
    if (type == kArrayType) return array(0);
    return number_at(numbers(*kValueTypes[type], 1).data(), *kValueTypes[type]);
  }

 private:
  uint32_t read_type() {
    const uint32_t type = cursor_.u32();
    if (type >= std::size(kValueTypes)) fail(Code::Format, "it has the unknown type ", type, ".");
    return type;
  }

  std::string numbers(DType dtype, uint64_t count) {
    const size_t size = info(dtype).item_size;
    std::string bytes = cursor_.take(count * size);
    if (cursor_.is_big_endian && size > 1) swap_bytes(std::as_writable_bytes(std::span(bytes)), size);
    return bytes;
  }

  Value texts(uint64_t count) {
    // Most tokens are this short, and a copy of a fixed length needs no call and no branch.
    constexpr size_t kShort = 32;
    std::string elements(std::min<uint64_t>(count, 1 << 19) * 14, '\0');
    size_t used = 0;
    for (uint64_t left = count; left > 0; --left) {
      const std::string_view text = cursor_.text();
      const auto length = static_cast<uint32_t>(text.size());
      const size_t end = used + sizeof length + length;
      if (end + kShort > elements.size()) elements.resize(end + end / 4 + kShort);
      char* out = elements.data() + used;
      std::memcpy(out, &length, sizeof length);
      if (length <= kShort && cursor_.buffered() >= kShort) {
        std::memcpy(out + sizeof length, text.data(), kShort);
      } else {
        std::memcpy(out + sizeof length, text.data(), length);
      }
      used = end;
    }
    elements.resize(used);
    return packed_texts(count, std::move(elements));
  }

  Value array(size_t depth) {
    if (depth == kMaxArrayDepth) fail(Code::Format, "its arrays are nested over ", kMaxArrayDepth, " deep.");
    const uint32_t type = read_type();
    const uint64_t count = cursor_.length();
    const std::optional<DType> dtype = kValueTypes[type];
    cursor_.check_count(count, dtype ? info(*dtype).item_size : cursor_.is_narrow ? 4 : 8, "elements");
    budget_.spend(kContainerValues + count);
    if (dtype) return packed_numbers(*dtype, numbers(*dtype, count));
    if (type == kTextType) return texts(count);
    Value list = Value::of(Kind::List);
    for (uint64_t left = count; left > 0; --left) list.children.push_back(unpacked(array(depth + 1)));
    return list;
  }

  Cursor& cursor_;
  Budget budget_;
};

std::span<Value> elements_of(Value& value) {
  return value.is(Kind::List) ? std::span(value.children) : std::span(&value, 1);
}

void choose_type(Value& value) {
  const std::span<Value> elements = elements_of(value);
  if (elements.empty() || elements[0].stored_as) return;
  if (elements[0].is(Kind::List)) {
    for (Value& list : elements) choose_type(list);
    return;
  }
  // As the gguf package has it, and so as llama.cpp expects: counts are unsigned, and the integers of a list signed.
  for (const DType dtype : {value.is(Kind::List) ? DType::Int32 : DType::UInt32, DType::Int32, DType::UInt32,
                            DType::Int64, DType::UInt64, DType::Float32, DType::Float64}) {
    if (set_type(value, dtype)) return;
  }
}

void choose_type(std::string_view key, Value& value) {
  const std::span<Value> elements = elements_of(value);
  if (key.starts_with("tokenizer.")) {
    for (Value& token : elements) {
      if (token.is(Kind::Bytes)) token.kind = Kind::Text;
    }
  }
  const auto is_its_ending = [&](std::string_view ending) { return key.ends_with(ending); };
  if (!elements.empty() && !elements[0].stored_as) {
    if (std::ranges::any_of(kFloatKeys, is_its_ending)) round_to_float32(value);
    if (key == "tokenizer.ggml.precompiled_charsmap" && !set_type(value, DType::UInt8)) set_type(value, DType::Int8);
  }
  choose_type(value);
}

void forget_types(Value& value) {
  value.stored_as.reset();
  for (Value& child : value.children) forget_types(child);
}

std::optional<uint32_t> id_of(std::optional<DType> dtype) {
  const auto* found = std::ranges::find(kValueTypes, dtype);
  if (!dtype || found == std::end(kValueTypes)) return {};
  return static_cast<uint32_t>(found - kValueTypes);
}

std::optional<uint32_t> type_id(const Value& value) {
  if (value.is(Kind::List)) return kArrayType;
  // Bytes that are UTF-8 would come back as text.
  if (value.is(Kind::Text) || (value.is(Kind::Bytes) && !is_utf8(value.text))) return kTextType;
  return id_of(value.is(Kind::Bool) ? DType::Bool : value.stored_as);
}

bool holds_nested(const Value& value, size_t depth) {
  if (!value.is(Kind::List)) return type_id(value).has_value();
  return depth < kMaxArrayDepth && std::ranges::all_of(
                                       value.children,
                                       [&](const Value& child) {
                                         return type_id(child) == type_id(value.children[0]) &&
                                                holds_nested(child, depth + 1);
                                       });
}

void append_value(std::string& out, const Value& value, uint32_t type, Budget& budget) {
  if (type == kTextType) return append_text(out, value.text);
  if (type == kArrayType) {
    budget.spend(kContainerValues + value.children.size());
    const uint32_t inner =
        (value.children.empty() ? id_of(value.stored_as) : type_id(value.children[0])).value_or(kTextType);
    append_number(out, inner);
    append_number<uint64_t>(out, value.children.size());
    for (const Value& child : value.children) append_value(out, child, inner, budget);
    return;
  }
  with_number_type(*kValueTypes[type], [&]<typename T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      append_number(out, static_cast<T>(value.real));
    } else {
      append_number(out, value.is(Kind::BigInt) ? static_cast<T>(*value.as_uint()) : static_cast<T>(value.integer));
    }
  });
}

}  // namespace

Value read_metadata(Cursor& cursor, uint64_t count) {
  cursor.check_count(count, 9, "metadata keys");
  Value metadata = Value::of(Kind::Dict);
  std::unordered_set<std::string> keys;
  Reader reader(cursor);
  for (; count > 0; --count) {
    const uint64_t length = cursor.length();
    if (length > kMaxKeyLength) fail(Code::Format, "it has a metadata key of ", length, " bytes.");
    std::string key(cursor.bytes(length));
    if (!is_utf8(key)) fail(Code::Format, "its metadata key ", quote(key), " is not UTF-8.");
    if (!keys.insert(key).second) fail(Code::Format, "it has the metadata key ", quote(key), " twice.");
    try {
      metadata.append(key, reader.value());
    } catch (const Error& error) {
      if (error.code() == Code::File) throw;
      fail(Code::Format, "in its metadata ", quote(key), ", ", error.what());
    }
  }
  return metadata;
}

bool round_to_float32(Value& value) {
  for (Value& number : elements_of(value)) {
    if (std::abs(number.real) <= std::numeric_limits<float>::max()) number.real = static_cast<float>(number.real);
  }
  return set_type(value, DType::Float32);
}

void choose_types(Value& metadata) {
  for (size_t at = 0; at < metadata.children.size(); at += 2)
    choose_type(metadata.children[at].text, metadata.children[at + 1]);
}

Value unusual_types(const Value& metadata) {
  Value types = Value::of(Kind::Dict);
  for (size_t at = 0; at < metadata.children.size(); at += 2) {
    Value type = type_of(metadata.children[at + 1]);
    if (type.is(Kind::Null)) continue;
    Value bare = unpacked(metadata.children[at + 1]);
    const Value own = type_of(bare);
    forget_types(bare);
    choose_type(metadata.children[at].text, bare);
    if (!own.is(Kind::Null) && to_wire(type_of(bare)) != to_wire(own)) types.append(metadata.children[at].text, own);
  }
  return types;
}

bool holds(const Value& value) { return holds_nested(value, 0); }

void append_metadata(std::string& out, const Value& metadata) {
  Budget budget;
  for (size_t at = 0; at < metadata.children.size(); at += 2) {
    const std::string& key = metadata.children[at].text;
    const Value& value = metadata.children[at + 1];
    if (key.empty() || key.size() > kMaxKeyLength || key.find('\0') != key.npos) {
      fail(Code::Unsupported, "a GGUF metadata key has 1 to ", kMaxKeyLength, " bytes and no NUL, unlike ", quote(key),
           ".");
    }
    budget.spend(kContainerValues);
    append_text(out, key);
    const uint32_t type = type_id(value).value();
    append_number(out, type);
    append_value(out, value, type, budget);
  }
}

}  // namespace tensorspan::gguf
