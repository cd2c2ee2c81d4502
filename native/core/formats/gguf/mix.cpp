#include "core/formats/gguf/mix.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "core/formats/gguf/spec.h"

namespace tensorspan::gguf {
namespace {

/// The matrices that some mix gives more bits than the rest. `Values` includes a fused matrix that has the values.
enum class Role : uint8_t { Other, Output, Embedding, Values, Keys, AttentionOutput, Down };

Role role_of(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != name.npos; };
  if (name == "output.weight") return Role::Output;
  if (name == "token_embd.weight" || name == "per_layer_token_embd.weight") return Role::Embedding;
  if (has("attn_v.weight") || has("attn_qkv.weight") || has("attn_kv_b.weight")) return Role::Values;
  if (has("attn_k.weight")) return Role::Keys;
  if (has("attn_output.weight")) return Role::AttentionOutput;
  return has("ffn_down") ? Role::Down : Role::Other;
}

/// The N of a name that starts with "blk.N", or else -1.
int layer_of(std::string_view name) {
  int layer = -1;
  if (name.starts_with("blk.")) std::from_chars(name.data() + 4, name.data() + name.size(), layer);
  return layer;
}

/// What the mixes ask about a model.
struct Traits {
  bool is_falcon;
  int64_t layers;
  int64_t experts;
  /// Four heads or more share each head of keys and values, so more bits for the values cost little.
  bool shares_values;
  /// llama.cpp calls the model "70B".
  bool is_70b;
};

Traits traits_of(const Value& metadata) {
  const Value* named = metadata.find(kArchitectureKey);
  const std::string architecture = named ? named->text : "";
  const auto size = [&](const char* ending, int64_t otherwise) {
    const Value* value = metadata.find(architecture + ending);
    // A list has a size for each layer.
    if (value && !value->children.empty()) value = &value->children[0];
    const std::optional<uint64_t> number = value ? value->as_uint() : std::nullopt;
    return number && *number <= UINT32_MAX ? static_cast<int64_t>(*number) : otherwise;
  };
  const int64_t layers = size(".block_count", 0), experts = size(".expert_count", 0);
  const int64_t heads = size(".attention.head_count", 0), value_heads = size(".attention.head_count_kv", heads);
  const bool has_70b_at_80 = architecture == "qwen2" || architecture == "qwen2vl" || architecture == "olmo" ||
                             architecture == "deci" ||
                             ((architecture == "llama" || architecture == "llama-embed") && heads != value_heads);
  return {.is_falcon = architecture == "falcon",
          .layers = layers,
          .experts = experts,
          .shares_values = value_heads > 0 && heads / value_heads >= 4,
          .is_70b = layers == 80 ? has_70b_at_80 : layers == 68 && architecture == "jais2"};
}

/// A matrix's position among `count` of its role.
struct Place {
  int64_t at;
  int64_t count;

  bool is_in_first(int64_t parts) const { return at < count / parts; }
  /// The first and last eighths are favoured, and each third one between them.
  bool is_favoured() const { return is_in_first(8) || at >= 7 * count / 8 || (at - count / 8) % 3 == 2; }
};

// Each of the functions below gives a type's name, or nothing for the mix's main type.

std::string_view type_of_values(std::string_view mix, const Traits& model, Place place) {
  if (model.experts == 8) return "q8_0";
  if (model.is_70b && (mix == "q2_k" || mix.starts_with("q3_k") || mix == "q4_k_s")) return "q5_k";
  if (mix == "q2_k") return model.shares_values ? "q4_k" : "q3_k";
  if (mix == "q2_k_s" && model.shares_values) return model.is_70b ? "q5_k" : "q4_k";
  if (mix == "q3_k_m") return place.at < 2 ? "q5_k" : "q4_k";
  if (mix == "q3_k_l" || (mix == "q4_k_s" && place.at < 4)) return "q5_k";
  if ((mix == "q4_k_m" || mix == "q5_k_m") && place.is_favoured()) return "q6_k";
  return mix == "q4_k_m" && model.is_70b ? "q5_k" : "";
}

std::string_view type_of_down(std::string_view mix, const Traits& model, Place place) {
  if (mix == "q2_k") return "q3_k";
  if (mix == "q2_k_s") return place.is_in_first(8) ? "q4_k" : "";
  if (mix == "q3_k_m" && place.is_in_first(16)) return "q5_k";
  if (mix == "q3_k_m") return !model.is_falcon || place.is_favoured() ? "q4_k" : "";
  if (mix == "q3_k_l") return model.is_falcon ? "q4_k" : "q5_k";
  if (mix == "q4_k_s") return !model.is_falcon && place.is_in_first(8) ? "q5_k" : "";
  if (mix == "q4_k_m" && model.is_falcon && !place.is_in_first(16)) return place.is_favoured() ? "q5_k" : "";
  return (mix == "q4_k_m" || mix == "q5_k_m") && place.is_favoured() ? "q6_k" : "";
}

std::string_view type_of_attention_output(std::string_view mix, const Traits& model) {
  if (model.is_falcon) return mix == "q3_k_l" ? "q4_k" : "";
  if (model.experts == 8) {
    return mix == "q2_k" || mix == "q3_k_s" || mix == "q3_k_m" || mix.starts_with("q4_k") ? "q5_k" : "";
  }
  return mix == "q2_k" ? "q3_k" : mix == "q3_k_m" ? "q4_k" : mix == "q3_k_l" ? "q5_k" : "";
}

}  // namespace

std::string_view mix_called(std::string_view name) {
  return name == "q3_k" ? "q3_k_m" : name == "q4_k" ? "q4_k_m" : name == "q5_k" ? "q5_k_m" : name;
}

std::vector<const QuantType*> types_in_mix(std::string_view mix, const QuantType& main,
                                           std::span<const std::string> names, const Value& metadata) {
  const Traits model = traits_of(metadata);
  // llama-quantize counts the matrices in this order, whatever the file's.
  std::vector<size_t> order(names.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t at) { return std::pair(layer_of(names[at]), std::string_view(names[at])); });

  const bool is_tied = std::ranges::count(names, Role::Output, role_of) == 0;
  Place values{0, std::ranges::count(names, Role::Values, role_of)};
  int64_t downs = 0;
  const auto choose = [&](std::string_view name) -> std::string_view {
    switch (role_of(name)) {
      case Role::Embedding:
        if (!is_tied) return "";
        [[fallthrough]];
      case Role::Output:
        return model.is_falcon || mix == "q8_0" ? "q8_0" : "q6_k";
      case Role::Values:
        return type_of_values(mix, model, {values.at++, values.count});
      case Role::Keys:
        return model.experts == 8 ? "q8_0" : "";
      case Role::AttentionOutput:
        return type_of_attention_output(mix, model);
      case Role::Down:
        // A layer of experts may have several such matrices.
        return type_of_down(mix, model, {model.experts > 1 ? layer_of(name) : downs++, model.layers});
      default:
        return "";
    }
  };
  std::vector<const QuantType*> types(names.size());
  for (const size_t at : order) {
    const std::string_view type = choose(names[at]);
    types[at] = type.empty() ? &main : find_quant_type(type);
  }
  return types;
}

const QuantType* type_for_rows(const QuantType& type, int64_t length) {
  constexpr std::pair<std::string_view, std::string_view> kFallbacks[] = {
      {"q2_k", "q4_0"}, {"q3_k", "q4_0"}, {"q4_k", "q5_0"}, {"q5_k", "q5_1"}, {"q6_k", "q8_0"}};
  if (static_cast<size_t>(length) % type.block_length == 0) return &type;
  for (const auto& [wanted, fallback] : kFallbacks) {
    if (wanted == type.name) return type_for_rows(*find_quant_type(fallback), length);
  }
  return nullptr;
}

}  // namespace tensorspan::gguf
