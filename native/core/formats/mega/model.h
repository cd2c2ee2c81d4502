#pragma once

#include <string>

#include "core/value/value.h"

namespace tensorspan::mega {

/// The metadata by which megatensors describes a model and rebuilds its tokenizer, from the config.json, tokenizer.json
/// and tokenizer_config.json that `folder` has. Throws `Code::Format` for one that is not a JSON object.
Value model_metadata(const std::string& folder);

}  // namespace tensorspan::mega
