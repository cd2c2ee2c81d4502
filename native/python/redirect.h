#pragma once

#include <string_view>

namespace tensorspan::python {

/// Makes the loaded library whose file name is `library` call `replacement` wherever it imports `symbol`, by rewriting
/// its global offset table. No other library is affected. Throws `Code::Unsupported` with the reason when it cannot.
void redirect_import(std::string_view library, std::string_view symbol, void* replacement);

}  // namespace tensorspan::python
