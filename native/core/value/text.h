#pragma once

#include <optional>
#include <string>
#include <string_view>

// Conversions between the encodings of Unicode. RapidJSON does the work of each.
namespace tensorspan {

/// Turns text as editors and shells save it, in UTF-8, UTF-16 or UTF-32, into UTF-8 with no byte-order mark. Without a
/// mark, the first two characters must be ASCII, as they are in JSON. Where UTF-16 or UTF-32 is broken or has a NUL, it
/// returns false and leaves what came before. UTF-8 is not checked.
bool decode_text(std::string& text);

/// Writes `text` as UTF-16 to `out`, which has room for a unit for each byte. Returns the end of the units, or null if
/// `text` is not UTF-8.
char16_t* to_utf16(std::string_view text, char16_t* out);

/// Gives `units` as UTF-8, or nothing if they have a lone surrogate.
std::optional<std::string> from_utf16(std::u16string_view units);

/// The code points of `text`, which is UTF-8.
std::u32string to_utf32(std::string_view text);

/// Gives `points` as UTF-8, or nothing if one is a surrogate or is past Unicode's last.
std::optional<std::string> from_utf32(std::u32string_view points);

}  // namespace tensorspan
