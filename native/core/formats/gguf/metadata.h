#pragma once

#include "core/formats/gguf/cursor.h"
#include "core/value/value.h"

/// GGUF's typed metadata. The functions here throw message fragments.
namespace tensorspan::gguf {

/// Reads `count` pairs into a dict, and leaves the lists of numbers and of text packed.
Value read_metadata(Cursor& cursor, uint64_t count);

/// Gives a number, or all those of a list, the type float32. Returns false for any other value.
bool round_to_float32(Value& value);
/// Gives each number that has no type the one that llama.cpp expects of its key, or else one that loses nothing.
void choose_types(Value& metadata);
/// A dict with the `type_of` of each value whose type is not the one that `choose_types` would give it.
Value unusual_types(const Value& metadata);

/// Whether the format has a type for a value that has been through `choose_types`.
bool holds(const Value& value);
/// Appends the pairs, whose values the format holds.
void append_metadata(std::string& out, const Value& metadata);

template <typename T>
void append_number(std::string& out, T number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

inline void append_text(std::string& out, std::string_view text) {
  append_number<uint64_t>(out, text.size());
  out += text;
}

}  // namespace tensorspan::gguf
