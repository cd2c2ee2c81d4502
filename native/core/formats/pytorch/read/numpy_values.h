#pragma once

#include "core/checkpoint/index.h"
#include "core/formats/pytorch/pickle.h"

/// NumPy's arrays and scalars, whose data is inside the pickle. The functions here throw message fragments.
namespace tensorspan::pytorch {

/// Makes an entry of a NumPy array of numbers. Any other node gives nothing. `file` is only for `info()`.
std::optional<Entry> find_numpy_array(const Pickle& pickle, Pickle::Ref ref, const FilePtr& file);

/// Gives the number, text or bytes that a NumPy scalar equals, and the name of its class in `numpy`. Any other node,
/// and any other scalar, give nothing.
std::optional<std::pair<Value, std::string_view>> find_numpy_scalar(const Pickle& pickle, Pickle::Ref ref);

}  // namespace tensorspan::pytorch
