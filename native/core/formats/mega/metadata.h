#pragma once

#include "core/formats/mega/bytes.h"
#include "core/value/value.h"

namespace tensorspan::mega {

/// Reads `count` entries into a dict.
Value read_metadata(Cursor& cursor, uint64_t count);

/// Whether MEGA has a type for `value`: a boolean, a number of 64 bits, text, or a list of one of these or of such
/// lists.
bool holds_metadata(const Value& value);
/// Appends the entries of a dict whose values are all held. Throws `Code::TooLarge` for more than can be read back.
void write_metadata(const Value& dict, std::string& out);

/// Whether the key decides where things lie, so that no overlay may have it.
bool is_geometry(std::string_view key);

/// The key under which a caller's key is stored. One that would steer a reader gets a prefix.
std::string escape_key(const std::string& key);
/// Leaves the keys that steer a reader in `stored`, and returns the rest as their writer's caller gave them.
Value take_user_metadata(Value& stored);

/// `find_uint` and `find_text` give nothing for an absent key, and refuse the file for a value of another type.
std::optional<uint64_t> find_uint(const File& file, const Value& metadata, std::string_view key);
std::optional<std::string_view> find_text(const File& file, const Value& metadata, std::string_view key);

}  // namespace tensorspan::mega
