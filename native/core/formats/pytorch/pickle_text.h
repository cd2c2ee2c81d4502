#pragma once

#include <optional>
#include <string>
#include <string_view>

/// The values that the oldest protocols of pickle spell as text. Each function gives nothing for text that is
/// malformed.
namespace tensorspan::pytorch {

/// The integer in little-endian two's complement. Takes quadratic time.
std::optional<std::string> integer_of_decimal(std::string_view digits);

/// The bytes of a string of Python 2, from its `repr`.
std::optional<std::string> unescape_string(std::string_view literal);

/// UTF-8, from Python's "raw-unicode-escape".
std::optional<std::string> unescape_unicode(std::string_view escaped);

}  // namespace tensorspan::pytorch
