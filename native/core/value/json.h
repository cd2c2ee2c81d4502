#pragma once

#include <string>
#include <string_view>

#include "core/value/value.h"

/// JSON in Python's dialect: bare NaN and Infinity, integers of up to 308 digits, `1` apart from `1.0`, and keys in
/// order.
namespace tensorspan {

/// Parses UTF-8 text, after any byte-order mark. Throws `Code::Format` with the position for bad syntax, a repeated key
/// or deep nesting, as a message fragment such as "its JSON is malformed at byte 7: ...".
Value parse_json(std::string_view text);

/// Appends `text`, which is UTF-8, in quotes. Escapes only what JSON requires.
void append_json_text(std::string& out, std::string_view text);

/// Writes compact JSON, in which a tuple is a list. Throws `Code::Unsupported` for bytes, sets, items, and keys that
/// are not text.
std::string to_json(const Value& value);

}  // namespace tensorspan
