#pragma once

#include "python/binding.h"

namespace tensorspan::python {

/// `Tensor.__dlpack__`.
PyObject* to_capsule(PyObject* self, PyObject* const* arguments, Py_ssize_t positional, PyObject* keywords);

}  // namespace tensorspan::python
