#include "core/os/imports.h"

#include "core/base/error.h"

namespace tensorspan::os {

void redirect_import(std::string_view, std::string_view, void*) {
  fail(Code::Unsupported, "this system cannot change a loaded library's imports");
}

size_t allocation_size(void*) { return 0; }

}  // namespace tensorspan::os
