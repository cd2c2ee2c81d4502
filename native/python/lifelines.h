#pragma once

#include "python/binding.h"

namespace tensorspan::python {

void define_lifelines(PyObject* module);

}  // namespace tensorspan::python
