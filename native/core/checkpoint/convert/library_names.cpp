#include "core/checkpoint/convert/library_names.h"

#include <algorithm>

#include "core/checkpoint/shards/locate.h"
#include "core/checkpoint/shards/shard_names.h"
#include "core/file/path.h"

namespace tensorspan {
namespace {

/// The stems that differ between a PyTorch file and one of any other format.
struct Stems {
  std::string_view pytorch;
  std::string_view other;
};
constexpr Stems kStems[] = {{"pytorch_model", "model"}, {"open_clip_pytorch_model", "open_clip_model"}};

constexpr std::string_view kCompanionExtensions[] = {".json",  ".txt",   ".md",    ".model",    ".tiktoken",
                                                     ".jinja", ".py",    ".yaml",  ".yml",      ".spm",
                                                     ".bpe",   ".codes", ".vocab", ".tokenizer"};
constexpr std::string_view kCompanionStarts[] = {"LICENSE", "NOTICE", "tokenizer."};

}  // namespace

bool is_pytorch(const Format& format) { return format.name.starts_with("pytorch"); }

bool is_program(const Index& index) {
  return index.format->name == "pytorch" && index.version != "zip" && index.version != "legacy";
}

void mark_as_pytorch_weights(Value& metadata, const Format& target) {
  if (target.name == "safetensors" && !metadata.find("format")) metadata.append("format", Value::from_text("pt"));
}

std::string name_in_format(const FormatTable& formats, const std::string& located, const Format& target) {
  std::string name = name_in_folder(located);
  if (std::string whole = indexed_name(name); !whole.empty()) name = std::move(whole);
  if (std::string whole = set_name(name); !whole.empty()) name = std::move(whole);
  // A distributed checkpoint has only its folder's name.
  if (name.ends_with(".metadata")) return std::string(target.files.in_folder);
  if (format_by_extension(formats, name) == &target) return name;
  std::string stem = name.substr(0, name.size() - extension_of(name).size());
  // A variant follows a dot, as in "pytorch_model.fp16.bin".
  const std::string start = stem.substr(0, stem.find('.'));
  for (const Stems& stems : kStems) {
    if (start != stems.pytorch && start != stems.other) continue;
    stem.replace(0, start.size(), is_pytorch(target) ? stems.pytorch : stems.other);
  }
  return stem + extension_of(target.files.in_folder);
}

bool has_library_stem(const std::string& path) {
  const std::string name = name_in_folder(path);
  return name.starts_with("adapter_model.") || name.starts_with("diffusion_pytorch_model.");
}

bool is_companion(const std::string& name) {
  if (!indexed_name(name).empty()) return false;
  return std::ranges::count(kCompanionExtensions, extension_of(name)) > 0 ||
         std::ranges::any_of(kCompanionStarts, [&](std::string_view start) { return name.starts_with(start); });
}

}  // namespace tensorspan
