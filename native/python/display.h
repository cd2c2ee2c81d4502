#pragma once

#include "python/binding.h"

namespace tensorspan::python {

void define_display(PyObject* module);

/// The methods by which IPython displays a `Tensor`.
PyObject* tensor_bundle(PyObject* self, PyObject* arguments, PyObject* keywords);
Ref tensor_html(PyObject* self, Arguments);

}  // namespace tensorspan::python
