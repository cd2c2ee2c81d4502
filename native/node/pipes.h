#pragma once

#include <napi.h>

#include <memory>

#include "core/os/pipe.h"

namespace tensorspan {

/// The pipe that JavaScript knows by `id`. Throws `Code::InvalidArgument` once it has been closed.
const std::shared_ptr<os::Pipe>& to_pipe(Napi::Value id);

/// Calls the JavaScript function `open` with a copy of the pipe's end `descriptor`, and returns the result, which is a
/// stream that now owns the copy.
napi_value open_stream(Napi::Value open, int descriptor);

}  // namespace tensorspan
