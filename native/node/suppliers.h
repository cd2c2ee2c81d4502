#pragma once

#include <napi.h>

#include "core/file/file.h"

namespace tensorspan {

/// Takes the file out of a box that `supplierCreate` made. Only a job that may wait for JavaScript can read it.
FilePtr take_supplied_file(Napi::Value box);

}  // namespace tensorspan
