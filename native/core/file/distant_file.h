#pragma once

#include "core/file/file.h"
#include "core/file/supplier.h"

namespace tensorspan {

/// The file that `supplier` has opened. The supplier lives as long as this file, or any that is opened beside it.
FilePtr make_distant_file(std::shared_ptr<Supplier> supplier, Supplier::Opened opened);

/// How many threads should open files beside `file`. Distant ones take round trips, which need not wait for each other.
inline size_t most_opened_at_once(const File& file) { return file.access() == File::Access::Distant ? 16 : 1; }

}  // namespace tensorspan
