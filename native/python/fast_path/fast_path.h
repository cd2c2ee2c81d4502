// The extension's half of the fast path. _bridge/fast_path.py says what it is for, and its `Parts` describes the Python
// objects that the classes of this folder are made from.

#pragma once

#include "python/binding.h"

namespace tensorspan::python {

void define_fast_path(PyObject* module);

}  // namespace tensorspan::python
