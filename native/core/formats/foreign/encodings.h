#pragma once

#include "core/file/file.h"

/// Recognises the files that have no magic number, by following their encoding for a bounded number of steps. `start`
/// is the file's first bytes.
namespace tensorspan::foreign {

bool is_onnx_model(const File& file, std::string_view start);
bool is_saved_model(const File& file, std::string_view start);
bool is_tensorflow_graph(std::string_view start);
bool is_flax_state(std::string_view start);

}  // namespace tensorspan::foreign
