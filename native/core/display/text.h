#pragma once

#include <string>
#include <string_view>

#include "core/value/value.h"

namespace tensorspan::display {

/// Gives one line of at most `limit` characters and an ellipsis. Controls, marks that reorder or hide text, and bytes
/// that are not UTF-8 become backslash escapes.
std::string printable(std::string_view text, size_t limit = 160);

/// Gives text such as "1,234,567".
std::string format_count(uint64_t count);
/// Gives text such as "1 tensor", "2,000 tensors".
std::string plural(uint64_t count, std::string_view one);
/// Gives text such as "512 B", "1.50 KiB", "147 MiB".
std::string format_bytes(double bytes);
/// Formats a number to five digits, whatever the locale. Small integers stay exact.
std::string format_number(double value);
/// Gives a scalar, or the start and the length of a container. Text is left for `printable`.
std::string format_value(const Value& value);

}  // namespace tensorspan::display
