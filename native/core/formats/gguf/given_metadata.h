#pragma once

#include "core/value/value.h"

namespace tensorspan::gguf {

/// This is `ModelRules::type_given_metadata` for llama.cpp, which refuses a model that has a key in another type than
/// it expects. Throws `Code::InvalidArgument` for a value that cannot have its key's type.
Value type_given_metadata(Value given, const Value& source);

}  // namespace tensorspan::gguf
