#pragma once

#include "python/binding.h"

namespace tensorspan::python {

/// A counted, contiguous copy on `device`, which has all that this process has queued for the source. Releases the GIL.
Tensor copy_device_tensor(const Tensor& source, int device);

void define_devices(PyObject* module);

}  // namespace tensorspan::python
