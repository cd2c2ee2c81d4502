#pragma once

#include "core/file/file.h"
#include "python/binding.h"

namespace tensorspan::python {

/// Borrows a `Contents` of _checkpoint/sources.py, which must outlive the file, so that dropping a file needs no GIL. A
/// file whose access is serial can be read only by long work of `run_task`.
FilePtr to_file(PyObject* contents);

}  // namespace tensorspan::python
