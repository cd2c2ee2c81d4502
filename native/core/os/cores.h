#pragma once

#include <cstddef>

namespace tensorspan::os {

/// The cores that this process may use.
size_t core_count();

}  // namespace tensorspan::os
