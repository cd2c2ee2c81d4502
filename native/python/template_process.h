#pragma once

#include "python/binding.h"

namespace tensorspan::python {

void define_template_process(PyObject* module);

}  // namespace tensorspan::python
