#pragma once

#include "python/binding.h"

namespace tensorspan::python {

/// A counted, contiguous copy for an array library. A host tensor's is in ordinary memory, and a GPU's is on `device`.
Tensor private_copy(const Tensor& source, int device);

/// `Tensor.__dlpack__`.
PyObject* to_capsule(PyObject* self, PyObject* const* arguments, Py_ssize_t positional, PyObject* keywords);

}  // namespace tensorspan::python
