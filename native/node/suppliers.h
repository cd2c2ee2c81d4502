#pragma once

#include <napi.h>

#include "core/file/file.h"

namespace tensorspan {

/// Takes the file out of a box that `copyToFile` or `supplierCreate` made. Only a job can read a supplier's.
FilePtr take_supplied_file(Napi::Value box);

}  // namespace tensorspan
