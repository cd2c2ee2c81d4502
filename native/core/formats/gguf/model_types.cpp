#include "core/formats/gguf/model_types.h"

#include <algorithm>

#include "core/checkpoint/convert/conversion.h"
#include "core/formats/gguf/mix.h"
#include "core/formats/gguf/spec.h"
#include "core/value/typed.h"

namespace tensorspan::gguf {
namespace {

/// Parts of the names of the weights that have two dims or more and that llama-quantize leaves alone. Most go into
/// operations that take only float32.
constexpr std::string_view kKeptNames[] = {
    "norm",
    "ffn_gate_inp.",
    // Embeddings that are added whole.
    "position_embd",
    "pos_embd",
    "token_types.",
    "attn_rel_b.",
    ".rel_pos",
    // Mamba and its kin.
    "ssm_conv1d",
    "shortconv.conv.",
    // RWKV.
    "time_mix_first.",
    "time_mix_lerp",
    "time_mix_decay_w",
    "time_mix_w0.",
    "time_mix_w1.",
    "time_mix_w2.",
    "time_mix_v0.",
    "time_mix_v1.",
    "time_mix_v2.",
    "time_mix_a0.",
    "time_mix_a1.",
    "time_mix_a2.",
    "time_mix_g1.",
    "time_mix_g2.",
    // Gemma 3n.
    "altup",
    "laurel",
    "per_layer_model_proj",
    // Projectors of images and sound.
    ".patch_embd",
    ".patch_merger",
    "sam.neck.",
    "sam.net_",
    "mm.input_projection.",
    "a.rvq.codebook",
    "mm.a.code_embd",
};

/// ggml maps a file's tensors where they lie, and aborts unless the first is aligned to this.
constexpr uint64_t kMappedAlignment = 32;

bool has_part(std::string_view name, std::string_view part) { return name.find(part) != name.npos; }

bool is_llama_name(std::string_view name) {
  return name.starts_with("blk.") || has_part(name, ".blk.") || name == "token_embd.weight" ||
         name == "output_norm.weight";
}

/// ggml does not count the leading dims of 1.
size_t ggml_rank(const Dims& shape) {
  return static_cast<size_t>(shape.end() - std::ranges::find_if(shape, [](int64_t dim) { return dim != 1; }));
}

/// ggml has these types, but multiplies by no weights in them.
bool is_unusable(std::string_view dtype) { return dtype == "float64" || dtype == "q8_1" || dtype == "q8_k"; }

/// What llama.cpp does with a tensor, as far as that limits its type.
enum class Use : uint8_t {
  /// The tensor is no dense or quantized float.
  Other,
  /// It is multiplied by or looked up in, which every type allows.
  Matrix,
  Vector,
  /// It is the kernel of a convolution, which is float16 or float32.
  Kernel,
  /// It is any other tensor of two dims or more.
  Kept,
};

Use use_of(std::string_view name, const Description& item, bool has_llama_names) {
  const std::optional<DType> dtype = item.is_plain() ? find_dtype(item.dtype) : std::nullopt;
  if (item.layout != layout::kQuantized && !(dtype && is_castable(*dtype))) return Use::Other;
  if (!has_llama_names) return item.shape.size() < 2 ? Use::Vector : Use::Matrix;
  const size_t rank = ggml_rank(item.shape);
  if (rank < 2) return Use::Vector;
  if (!name.ends_with("weight") && !name.ends_with(".lora_a") && !name.ends_with(".lora_b")) return Use::Kept;
  if (std::ranges::any_of(kKeptNames, [&](std::string_view part) { return has_part(name, part); })) return Use::Kept;
  const bool is_narrow = item.shape.back() % 32 != 0;
  if (rank == 2) return is_narrow && has_part(name, "conv") ? Use::Kept : Use::Matrix;
  return is_narrow && !has_part(name, "exps") ? Use::Kernel : Use::Matrix;
}

/// The keys that say what the model is: those of the source, under those that the caller has given.
Value model_keys(const Conversion& conversion) {
  Value keys = Value::of(Value::Kind::Dict);
  const auto take_from = [&](const Value& metadata) {
    for (size_t at = 0; at < metadata.children.size(); at += 2) {
      const std::string& key = metadata.children[at].text;
      const bool is_size = key.ends_with("_count") || key.ends_with(".head_count_kv");
      if (!is_size && key != kArchitectureKey && key != kAlignmentKey) continue;
      keys.append(key, unpacked(metadata.children[at + 1]));
    }
  };
  // `find` gives the first of two equal keys.
  take_from(conversion.destination.format->model_rules->type_given_metadata(conversion.options.write.metadata,
                                                                            conversion.index.metadata));
  take_from(conversion.index.metadata);
  return keys;
}

class ModelTypes {
 public:
  explicit ModelTypes(Conversion& conversion)
      : conversion_(conversion), asked_(conversion.options), options_(asked_), keys_(model_keys(conversion)) {
    has_architecture_ = keys_.find(kArchitectureKey) != nullptr;
    for (size_t at = 0; at < keys_.children.size(); at += 2)
      is_whole_model_ |= has_architecture_ && keys_.children[at].text.ends_with(".block_count");
    has_llama_names_ = std::ranges::any_of(conversion.naming.order,
                                           [&](size_t at) { return is_llama_name(conversion.naming.names[at]); });
  }

  bool choose(std::span<const size_t> positions) {
    if (is_whole_model_) {
      check_types();
      fit_alignment();
    }
    const bool has_options = asked_.dtype || asked_.quantize || asked_.dequantize;
    const bool is_for_ggml = has_architecture_ || has_llama_names_ || !asked_.mix.empty();
    if (!(has_options ? is_for_ggml : is_whole_model_ && is_foreign())) return false;

    std::vector<size_t> matrices;
    std::vector<std::string> names;
    for (const size_t position : positions) {
      const std::string& name = conversion_.naming.names[position];
      const Use use = use_of(name, conversion_.index.entries[position], has_llama_names_);
      if (use == Use::Matrix) {
        matrices.push_back(position);
        names.push_back(name);
      } else if (use == Use::Other) {
        change(position, asked_.quantize, asked_.dtype, asked_.dequantize);
      } else {
        keep(position, use);
      }
    }
    if (!asked_.quantize) {
      for (const size_t position : matrices) cast_matrix(position);
      return true;
    }
    const bool is_mix = is_whole_model_ || !asked_.mix.empty();
    const std::string_view name = asked_.mix.empty() ? asked_.quantize->name : asked_.mix;
    conversion_.mix = is_mix ? mix_called(name) : name;
    const auto types = is_mix ? types_in_mix(conversion_.mix, *asked_.quantize, names, keys_)
                              : std::vector(names.size(), asked_.quantize);
    for (size_t at = 0; at < matrices.size(); ++at) quantize_matrix(matrices[at], *types[at], is_mix);
    if (!has_blocks_ || has_other_blocks_) conversion_.mix = {};
    return true;
  }

 private:
  /// Whether the source is in another format, where a conversion may have given any tensor any type.
  bool is_foreign() const { return conversion_.index.format != conversion_.destination.format; }

  void check_types() const {
    if (asked_.quantize && is_unusable(asked_.quantize->name)) {
      fail(Code::InvalidArgument, "Cannot save ", conversion_.target, ": llama.cpp runs no model in ",
           asked_.quantize->name, ". Choose q8_0.");
    }
    if (!asked_.dtype || asked_.dtype == DType::Float32 || info(*asked_.dtype).item_size == 2) return;
    fail(Code::InvalidArgument, "Cannot save ", conversion_.target, ": llama.cpp runs no model in ",
         info(*asked_.dtype).name, ". Choose float32, float16 or bfloat16.");
  }

  void fit_alignment() {
    const std::optional<uint64_t> asked = asked_.write.alignment;
    const Value* noted = keys_.find(kAlignmentKey);
    const std::optional<uint64_t> alignment = asked ? asked : noted ? noted->as_uint() : std::nullopt;
    if (alignment.value_or(kMappedAlignment) >= kMappedAlignment) return;
    if (asked || asked_.write.metadata.find(kAlignmentKey)) {
      fail(Code::InvalidArgument, "Cannot save ", conversion_.target, ": llama.cpp needs an alignment of ",
           kMappedAlignment, " or more; got ", *alignment, ".");
    }
    conversion_.write.alignment = kMappedAlignment;
    conversion_.notes.add("metadata", "The alignment is raised to the 32 that llama.cpp needs",
                          std::string(kAlignmentKey));
  }

  /// Changes one tensor as these options would by the general rules.
  Change& change(size_t position, const QuantType* quantize, std::optional<DType> dtype, bool dequantize) {
    options_.quantize = quantize;
    options_.dtype = dtype;
    options_.dequantize = dequantize;
    return conversion_.changes[position] = choose_change(
               conversion_.naming.names[position], conversion_.index.entries[position], options_, conversion_.notes);
  }

  void force(size_t position, DType dtype) {
    change(position, nullptr, dtype, true);
    conversion_.notes.add("fallback",
                          "Changed to " + std::string(info(dtype).name) + ", since llama.cpp cannot use their type",
                          conversion_.naming.names[position]);
  }

  void keep(size_t position, Use use) {
    const Entry& entry = conversion_.index.entries[position];
    const bool is_quantized = entry.layout == layout::kQuantized;
    if (use == Use::Kernel) {
      if (entry.dtype != "float16" && entry.dtype != "float32") return force(position, DType::Float16);
    } else if (entry.dtype != "float32") {
      // What a GGUF file has in such a tensor is what its model runs with.
      const bool is_trusted = use == Use::Kept && !is_foreign();
      if (is_quantized ? asked_.dequantize && !asked_.dtype : asked_.dtype == DType::Float32) {
        change(position, nullptr, DType::Float32, true);
      } else if (!is_trusted || (is_quantized && asked_.dequantize)) {
        force(position, DType::Float32);
      }
    }
    const std::string dtype = conversion_.description(position).dtype;
    const std::string reason = use == Use::Vector ? "they have fewer than 2 dims" : "llama.cpp needs them as they are";
    const std::string& name = conversion_.naming.names[position];
    if (asked_.quantize) {
      conversion_.notes.add("not-quantized", "Not quantized, since " + reason, name);
    } else if (asked_.dtype && dtype == entry.dtype && dtype != info(*asked_.dtype).name) {
      conversion_.notes.add("unchanged", "Kept in " + dtype + ", as llama.cpp needs", name);
    }
  }

  void cast_matrix(size_t position) {
    change(position, nullptr, asked_.dtype, asked_.dequantize);
    if (is_whole_model_ && is_unusable(conversion_.description(position).dtype)) force(position, DType::Float32);
  }

  void quantize_matrix(size_t position, const QuantType& wanted, bool is_mix) {
    const Entry& entry = conversion_.index.entries[position];
    const QuantType* type = type_for_rows(wanted, entry.shape.back());
    const bool dequantize = asked_.dequantize || (is_whole_model_ && is_unusable(entry.dtype));
    if (!type && !is_mix && !has_llama_names_) return void(change(position, &wanted, asked_.dtype, dequantize));

    const DType dtype = asked_.dtype.value_or(DType::Float16);
    Change& made = change(position, type, dtype, dequantize);
    if (made.blocks) made.blocks = &with_ggml_encoding(*made.blocks);
    const Description result = conversion_.description(position);
    if (result.dtype != (type ? type->name : info(dtype).name)) {
      has_other_blocks_ |= result.layout == layout::kQuantized;
      return;
    }
    has_blocks_ |= type != nullptr;
    if (type == &wanted) return;
    conversion_.notes.add(
        "fallback",
        "Stored as " + result.dtype + ", since their rows are not whole blocks of " + std::string(wanted.name),
        conversion_.naming.names[position]);
  }

  Conversion& conversion_;
  const ConvertOptions& asked_;
  /// The options for the tensor at hand.
  ConvertOptions options_;
  const Value keys_;
  bool has_architecture_ = false;
  bool has_llama_names_ = false;
  /// The metadata has what llama.cpp needs to run a model.
  bool is_whole_model_ = false;
  /// Some matrix ends in the blocks that were chosen for it, and some matrix stays in other blocks.
  bool has_blocks_ = false;
  bool has_other_blocks_ = false;
};

}  // namespace

bool choose_model_types(Conversion& conversion, std::span<const size_t> positions) {
  return ModelTypes(conversion).choose(positions);
}

}  // namespace tensorspan::gguf
