#pragma once

#include <cstddef>
#include <string_view>

// What it takes to stand between a loaded library and the C library's allocator.
namespace tensorspan::os {

/// Makes the loaded library whose file name is `library` call `replacement` wherever it imports `symbol`. No other
/// library is affected. Throws `Code::Unsupported` with the reason when it cannot, as without
/// `Feature::ImportRedirection`.
void redirect_import(std::string_view library, std::string_view symbol, void* replacement);

/// The usable size of an allocation from `malloc`, for a replacement of `free`. It is 0 without that feature.
size_t allocation_size(void* allocation);

}  // namespace tensorspan::os
