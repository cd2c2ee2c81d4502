#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan::gguf {

/// This is `ModelRules::choose_changes` for llama.cpp. docs/formats/gguf.md has the rules.
bool choose_model_types(Conversion& conversion, std::span<const size_t> positions);

}  // namespace tensorspan::gguf
