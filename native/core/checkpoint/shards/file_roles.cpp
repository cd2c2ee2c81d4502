#include "core/checkpoint/shards/file_roles.h"

#include <algorithm>
#include <cctype>

#include "core/file/path.h"

namespace tensorspan {
namespace {

/// A side file has one of these stems, which only numbers may follow, as in "rng_state_3.pth".
constexpr std::string_view kSideStems[] = {
    "training_args", "trainer_state", "train_state",  "training_state", "args",          "common",
    "optimizer",     "optim",         "scheduler",    "lr_scheduler",   "scaler",        "grad_scaler",
    "rng_state",     "random_states", "sampler",      "dataloader",     "dl_state_dict", "custom_checkpoint",
    "value_head",    "v_head",        "mm_projector", "tokenizer",      "vocab",         "optimizer_state"};
/// Or it has one of these words anywhere, as in "llava-mmproj-f16.gguf".
constexpr std::string_view kSideWords[] = {"mmproj", "optim_states"};

struct Unread {
  std::string_view ending;
  std::string_view format;
};

constexpr Unread kUnread[] = {
    {".onnx", "ONNX"},
    {".ort", "ONNX"},
    {".h5", "HDF5 or Keras"},
    {".hdf5", "HDF5"},
    {".keras", "Keras"},
    {".msgpack", "Flax"},
    {".ocdbt", "Orbax"},
    {"_checkpoint_metadata", "Orbax"},
    {".pb", "TensorFlow"},
    {".ckpt.index", "TensorFlow"},
    {".tflite", "TensorFlow Lite"},
    {".mlmodel", "Core ML"},
    {".mlpackage", "Core ML"},
    {".pdparams", "Paddle"},
    {".nemo", "NeMo"},
    {".pte", "ExecuTorch"},
    {".engine", "TensorRT"},
};

}  // namespace

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

WeightsName::WeightsName(std::string_view name) {
  name.remove_suffix(extension_of(name).size());
  const size_t dot = std::min(name.find('.'), name.size());
  stem = lower_case(std::string(name.substr(0, dot)));
  variant = name.substr(std::min(dot + 1, name.size()));
  constexpr std::string_view kFramework = "pytorch_";
  if (stem.ends_with("pytorch_model")) stem.erase(stem.rfind(kFramework), kFramework.size());
}

bool is_side_file(std::string_view name) {
  const std::string whole = lower_case(std::string(name));
  std::string_view stem = std::string_view(whole).substr(0, whole.find('.'));
  stem = stem.substr(0, stem.find_last_not_of("0123456789_-") + 1);
  return std::ranges::count(kSideStems, stem) > 0 ||
         std::ranges::any_of(kSideWords, [&](std::string_view word) { return whole.find(word) != whole.npos; });
}

bool is_rank_shard(std::string_view name) {
  constexpr std::string_view kStart = "shard-";
  if (!name.starts_with(kStart)) return false;
  const size_t end = name.find_first_not_of("0123456789", kStart.size());
  return end != name.npos && name.substr(end).starts_with("-model-");
}

std::string_view unread_format_of(std::string_view name) {
  const std::string whole = lower_case(std::string(name));
  const auto found = std::ranges::find_if(kUnread, [&](const Unread& each) { return whole.ends_with(each.ending); });
  return found == std::end(kUnread) ? "" : found->format;
}

}  // namespace tensorspan
