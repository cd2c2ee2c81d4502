#include "core/formats/ztensor/quantized.h"

#include "core/quant/quant.h"

namespace tensorspan::ztensor {
namespace {

constexpr std::string_view kPrefix = "gguf.";
constexpr std::string_view kSuffix = "/1";
constexpr std::string_view kLengthKey = "elems_per_block";
constexpr std::string_view kBytesKey = "block_bytes";

bool has_attribute(const Entry& entry, std::string_view key, size_t wanted) {
  const Value* value = entry.attributes.find(key);
  return value != nullptr && value->as_uint() == wanted;
}

}  // namespace

void recognize_quantized(Entry& entry) {
  std::string_view name = entry.layout;
  if (!name.starts_with(kPrefix) || !name.ends_with(kSuffix)) return;
  name.remove_prefix(kPrefix.size());
  name.remove_suffix(kSuffix.size());
  const QuantType* type = find_quant_type(name);
  StoredPart& data = entry.parts[0];
  if (type == nullptr || entry.parts.size() != 1 || data.role != "data" || data.dtype != DType::UInt8 ||
      !data.type.empty() || data.has_unknown_length) {
    return;
  }
  if (!has_attribute(entry, kLengthKey, type->block_length) || !has_attribute(entry, kBytesKey, type->block_bytes))
    return;
  // The profile lets a block span rows, which ggml does not.
  if (entry.shape.empty() || entry.shape.back() % static_cast<int64_t>(type->block_length) != 0) return;

  Dims shape = packed_shape(*type, entry.shape);
  if (const int64_t size = element_count(shape, DType::UInt8); size != data.shape[0]) {
    fail(Code::Format, "its data has ", data.shape[0], " bytes, but ", type->name, to_string(entry.shape), " needs ",
         size, ".");
  }
  data.shape = std::move(shape);
  entry.layout = layout::kQuantized;
  entry.dtype = type->name;
  entry.attributes.take(kLengthKey);
  entry.attributes.take(kBytesKey);
  if (entry.attributes.children.empty()) entry.attributes = {};
}

Description to_profile(const Description& item) {
  const QuantType* type = find_quant_type(item.dtype);
  if (type == nullptr) fail(Code::Unsupported, quote(item.dtype), " is not a quantized type.");
  Description stored = item;
  stored.layout = std::string(kPrefix).append(type->name).append(kSuffix);
  if (stored.attributes.children.empty()) stored.attributes = Value::of(Value::Kind::Dict);
  for (const auto& [key, number] :
       {std::pair(kLengthKey, type->block_length), std::pair(kBytesKey, type->block_bytes)}) {
    if (stored.attributes.find(key) != nullptr) {
      fail(Code::Unsupported, "zTensor keeps the attribute ", quote(key), " of a quantized tensor for itself.");
    }
    stored.attributes.append(std::string(key), Value::from_uint(number));
  }
  return stored;
}

}  // namespace tensorspan::ztensor
