#pragma once

#include "core/file/file.h"

// Saving twice to one open file, or joining files, leaves several checkpoints in a row. Such a file is sound, but no
// one of them stands for it.
namespace tensorspan {

/// `kind` is a plural, such as "zip archives".
[[noreturn]] void refuse_in_a_row(const File& file, std::string_view kind);

/// Refuses the file if another checkpoint starts at `end`, where its first one ends, or after zeros that pad that one.
/// It reads nothing of a file that ends there.
void refuse_if_followed(const File& file, uint64_t end, std::string_view kind = "checkpoints");

}  // namespace tensorspan
