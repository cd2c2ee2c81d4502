#pragma once

#include "core/checkpoint/index.h"
#include "core/formats/pytorch/pickle.h"

/// NumPy's arrays and scalars, whose data is inside the pickle. What these throw is a message fragment.
namespace tensorspan::pytorch {

/// Nothing for any other node, and for an array whose elements are not numbers. `file` is only for `info`.
std::optional<Entry> find_numpy_array(const Pickle& pickle, Pickle::Ref ref, const FilePtr& file);

/// The Python number that it equals. Nothing for any other node, and for a scalar that is no number.
std::optional<Value> find_numpy_scalar(const Pickle& pickle, Pickle::Ref ref);

}  // namespace tensorspan::pytorch
