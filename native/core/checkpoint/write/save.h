#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan {

/// Saves `root`, whose items are positions in `source`, by the rules of docs/formats.md. Unless `root` is a flat dict,
/// any `names`, by position, replace the dotted paths that its items would be stored under.
void save_items(const FormatTable& formats, const std::string& path, Value root, ItemSource& source,
                const WriteOptions& options, Task& task, std::span<const std::string> names = {});

uint64_t byte_length_of(const Item& item);

/// Throws a message fragment unless the format can store such an item under that name.
void check_storable(const FormatWriter& writer, const std::string& name, const Description& item,
                    const Encoding& encoding);

}  // namespace tensorspan
