#pragma once

#include "core/value/value.h"

namespace tensorspan::gguf {

inline constexpr std::string_view kFileTypeKey = "general.file_type";

/// Sets the keys that say how a model is quantized, from the dtype that most of its matrices' elements have. Removes
/// the file type where llama.cpp has no number for that dtype.
void set_file_type(Value& metadata, std::string_view dtype);

}  // namespace tensorspan::gguf
