#pragma once

#include <string>

namespace tensorspan {

/// Turns text as editors and shells save it, in UTF-8, UTF-16 or UTF-32, into UTF-8 with no byte-order mark. The first
/// character must be ASCII. When the encoding is broken it returns false, and leaves as much as could be decoded.
bool decode_text(std::string& text);

}  // namespace tensorspan
