#pragma once

#include "core/value/value.h"

/// The origins of a structure's values lie beside the nesting JSON, so that its other readers see only plain data. The
/// table is a list, in the nesting's notation, with three fields for each origin: the origin; the values that have it,
/// each as its number in a depth-first walk that counts keys too; and the table of the origin's own parts.
namespace tensorspan {

/// Empty if no value has an origin. Throws `Code::Unsupported`, with a message fragment.
std::string to_origin_table(const Value& root);

/// Throws `Code::Format`, with a message fragment.
void apply_origin_table(std::string_view json, Value& root);

}  // namespace tensorspan
