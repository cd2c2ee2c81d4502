#pragma once

#include "core/value/value.h"

/// A stand-in is the plain dict that a pickle has for a record under `Objects::Data`: these two keys, and then its
/// fields.
namespace tensorspan::pytorch {

inline constexpr std::string_view kStandInName = "__python_object__";
inline constexpr std::string_view kStandInUsesNew = "uses_new";

bool is_stand_in(const Value& dict);
/// Turns each stand-in under `value` back into its record, whose origin says that it was one.
void restore_records(Value& value);

}  // namespace tensorspan::pytorch
