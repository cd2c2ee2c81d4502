#pragma once

#include <string>
#include <string_view>

// What the conventions of model hubs and trainers say about a file in a model's folder, going by its name.
namespace tensorspan {

/// The parts of a name such as "pytorch_model.fp16.bin".
struct WeightsName {
  /// The stem is in lower case, and does not name the framework: "model".
  std::string stem;
  /// What lies between the first dot and the extension: "fp16".
  std::string variant;

  explicit WeightsName(std::string_view name);
  /// Whether libraries look for a model's weights under this stem.
  bool is_usual() const { return stem == "model" || stem == "diffusion_model"; }
};

/// Whether the file holds a trainer's state, or a part that only goes with a model, and so never the model's weights.
bool is_side_file(std::string_view name);

/// Whether the file has one rank's pieces of tensors, from PyTorch's `HuggingFaceStorageWriter`.
bool is_rank_shard(std::string_view name);

/// The format that the name of a file with weights tells, where tensorspan does not read it. Otherwise it is empty.
std::string_view unread_format_of(std::string_view name);

/// Whether the file says that its folder is a model's.
inline bool is_model_config(std::string_view name) { return name == "config.json"; }
/// Whether the file says that its folder is an adapter's.
inline bool is_adapter_config(std::string_view name) { return name == "adapter_config.json"; }
/// Whether the file says that its folder has several models, one in each subfolder.
inline bool is_pipeline_config(std::string_view name) { return name == "model_index.json"; }

std::string lower_case(std::string text);

}  // namespace tensorspan
