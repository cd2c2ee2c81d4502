#pragma once

#include "core/checkpoint/format_writer.h"

// The options of a save, as both languages pass them. Each function throws `Code::InvalidArgument` for a bad option.
namespace tensorspan {

/// `options` is a dict whose keys are format, version (text or a number), metadata, compress (a bool or a level),
/// shuffle, chunk_size, checksum (an algorithm's name, or a bool), alignment, max_shard_size (bytes, or text such as
/// "5GB" or "512MiB"), sync and objects. Null stands for the default.
WriteOptions parse_write_options(const Value& options);
/// Reads the compress, shuffle and chunk_size of one item. Those that are absent come from `defaults`.
Encoding parse_encoding(const Value& options, const Encoding& defaults);

bool parse_bool_option(std::string_view option, const Value& value);
/// Throws "The option <option> must be <wanted>; got <got>."
[[noreturn]] void refuse_option(std::string_view option, std::string_view wanted, const Value& got);

}  // namespace tensorspan
