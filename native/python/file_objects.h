#pragma once

#include "core/file/file.h"
#include "python/binding.h"

namespace tensorspan::python {

/// Takes a `Contents` of _checkpoint/sources.py. What its functions raise comes out of a read as a `Carried`.
FilePtr to_file(PyObject* contents);

}  // namespace tensorspan::python
