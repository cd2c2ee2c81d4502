#pragma once

#include "core/value/value.h"

/// A record's name comes from a file, and a pickle that names a function runs it. So only the few that are harmless are
/// written as they came. Any other is written as a plain dict, its stand-in: these two keys, and then its fields.
namespace tensorspan::pytorch {

inline constexpr std::string_view kStandInName = "__python_object__";
inline constexpr std::string_view kStandInUsesNew = "uses_new";

/// Whether `torch.load(weights_only=True)` takes the record, and makes mere data of it. It then has at most args and
/// entries.
bool is_harmless(const Value& record);
/// Whether Python can hash what a harmless record stands for.
bool is_hashable(const Value& record);

bool is_stand_in(const Value& dict);
/// Turns each stand-in under `value` back into its record.
void restore_records(Value& value);

}  // namespace tensorspan::pytorch
