#pragma once

#include "core/checkpoint/index.h"

/// What a conversion needs of the `config.json` in a model's folder. `json` is the file's whole text.
namespace tensorspan {

/// Gives `json` with `dtype` as the dtype of the model and of each model nested in it. No other byte changes, and none
/// at all for a dtype that PyTorch cannot build a model in. Throws a message fragment if it is not JSON.
std::string with_config_dtype(const std::string& json, DType dtype);

/// The sizes of the embedding tables that Transformers ties again when it loads the model. There are none for another
/// library's model, or if `json` cannot be read.
std::vector<int64_t> tied_vocabulary_sizes(const std::string& json);

}  // namespace tensorspan
