#pragma once

#include "core/value/value.h"

namespace tensorspan::gguf {

/// Sets the keys that say how a model is quantized, from its mix or else the dtype that most of its matrices' elements
/// have. Removes the file type where llama.cpp has no number for that dtype. Metadata that is going to another format
/// changes only if it has a file type already.
void set_file_type(Value& metadata, std::string_view dtype, bool is_target);

}  // namespace tensorspan::gguf
