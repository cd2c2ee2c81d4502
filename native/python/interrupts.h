#pragma once

#include "python/binding.h"

namespace tensorspan::python {

void define_interrupts(PyObject* module);

}  // namespace tensorspan::python
