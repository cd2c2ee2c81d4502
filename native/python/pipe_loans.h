#pragma once

#include "python/binding.h"

namespace tensorspan::python {

void define_pipe_loans(PyObject* module);

}  // namespace tensorspan::python
