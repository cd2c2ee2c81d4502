#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan::pytorch {

/// Writes the zip container, for `torch.load` with `weights_only` and `mmap`.
std::unique_ptr<FormatWriter> create_writer(Output& output, const WriteOptions& options);

/// Notes the classes that `Objects::Data` leaves out of the file.
void note_replaced_objects(const Value& root, const WriteOptions& options, Notes& notes);

}  // namespace tensorspan::pytorch
