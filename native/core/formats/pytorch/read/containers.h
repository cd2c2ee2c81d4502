#pragma once

#include "core/checkpoint/index.h"

/// The two containers that `torch.save` writes. Their readers throw message fragments.
namespace tensorspan::pytorch {

/// Whether a zip archive, whose first bytes are `start`, is one of `torch.save` or a program of PyTorch's.
bool is_pytorch_archive(const FilePtr& file, std::string_view start);
Index read_archive(const FilePtr& file);

bool has_legacy_magic(std::string_view start);
Index read_legacy(const FilePtr& file);

}  // namespace tensorspan::pytorch
