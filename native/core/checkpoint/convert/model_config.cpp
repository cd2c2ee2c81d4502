#include "core/checkpoint/convert/model_config.h"

#include <algorithm>

#include "core/value/json.h"
#include "core/value/json_events.h"

namespace tensorspan {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::string_view kTorchPrefix = "torch.";

bool is_model_dtype(std::optional<DType> dtype) {
  return dtype == DType::Float16 || dtype == DType::BFloat16 || dtype == DType::Float32 || dtype == DType::Float64;
}

/// Listens to JSON for the places where the name of a model's dtype starts.
struct DtypeFinder {
  /// The text as it was, and the copy that parsing overwrites.
  std::string_view original;
  const char* json;
  std::vector<size_t> starts = {};
  /// The current key of each open dict, and an empty one for each open list.
  std::vector<std::string_view> keys = {};

  void null() {}
  void boolean(bool) {}
  void number(std::string_view) {}
  void open(Value::Kind) { keys.emplace_back(); }
  void close() { keys.pop_back(); }
  void key(std::string_view name) { keys.back() = name; }
  void text(std::string_view name) {
    const auto is_dtype = [](std::string_view key) { return key == "dtype" || key == "torch_dtype"; };
    // A quantizer's settings name the dtypes of its own buffers.
    const auto is_quantizer = [](std::string_view key) {
      return key.starts_with("quantization") || key == "compression_config";
    };
    if (original.substr(static_cast<size_t>(name.data() - json)).starts_with(kTorchPrefix))
      name.remove_prefix(kTorchPrefix.size());
    const bool is_dtype_name =
        is_model_dtype(find_dtype(name)) || name == "float" || name == "half" || name == "double";
    if (is_dtype_name && std::ranges::any_of(keys, is_dtype) && std::ranges::none_of(keys, is_quantizer))
      starts.push_back(static_cast<size_t>(name.data() - json));
  }
};

void add_tied_vocabularies(const Value& config, std::vector<int64_t>& sizes) {
  const Value* ties = config.find("tie_word_embeddings");
  if (ties != nullptr && ties->integer == 0) return;
  if (const Value* size = config.find("vocab_size")) sizes.push_back(size->integer);
  for (const Value& child : config.children) add_tied_vocabularies(child, sizes);
}

}  // namespace

std::string with_config_dtype(const std::string& json, DType dtype) {
  if (!is_model_dtype(dtype)) return json;
  const size_t skipped = json.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
  std::string parsed = json.substr(skipped);
  DtypeFinder finder{std::string_view(json).substr(skipped), parsed.data()};
  read_json_events(parsed, "its JSON", finder);
  std::string updated;
  size_t copied = 0;
  for (const size_t start : finder.starts) {
    updated.append(json, copied, skipped + start - copied).append(info(dtype).name);
    copied = json.find('"', skipped + start);
  }
  return updated.append(json, copied);
}

std::vector<int64_t> tied_vocabulary_sizes(const std::string& json) try {
  const Value config = parse_json(json);
  std::vector<int64_t> sizes;
  if (config.find("model_type")) add_tied_vocabularies(config, sizes);
  return sizes;
} catch (const Error&) {
  return {};
}

}  // namespace tensorspan
