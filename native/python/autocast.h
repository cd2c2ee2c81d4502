#pragma once

#include "python/binding.h"

namespace tensorspan::python {

void define_autocast(PyObject* module);

}  // namespace tensorspan::python
