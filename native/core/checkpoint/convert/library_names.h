#pragma once

#include "core/checkpoint/format.h"

/// What Transformers, PEFT, Diffusers and their kin expect a model's files to be called, and to say.
namespace tensorspan {

/// Whether PyTorch wrote the format's files, so that each name of a tied tensor is there for any library to see.
bool is_pytorch(const Format& format);

/// Whether the checkpoint is the weights of a TorchScript, .pt2 or torch.package archive.
bool is_program(const Index& index);

/// Adds the key without which Transformers before version 5 refuses a safetensors file.
void mark_as_pytorch_weights(Value& metadata, const Format& target);

/// What the checkpoint in `located`, a file or a shard index of a folder, is called as one file of the format `target`.
std::string name_in_format(const FormatTable& formats, const std::string& located, const Format& target);

/// Whether PEFT or Diffusers finds the file by its stem, which is then kept even when the file is converted by itself.
bool has_library_stem(const std::string& path);

/// Whether the file holds a model's configuration, tokenizer, code or licence. Any other file may be the same weights
/// in another format.
bool is_companion(const std::string& name);

}  // namespace tensorspan
