#pragma once

#include <functional>
#include <memory>

#include "python/binding.h"

// Calling Python from inside the core, on a thread that may not have the GIL.
namespace tensorspan::python {

/// A reference that any thread may drop.
using Held = std::shared_ptr<PyObject>;
Held hold(Ref object);

/// A Python exception on its way through the core. `set_error` raises it again.
struct Carried : std::exception {
  explicit Carried(Held raised) : exception(std::move(raised)) {}
  Held exception;
};

/// Runs `work` with the GIL, and turns a `Raised` into a `Carried`.
void with_gil(const std::function<void()>& work);

}  // namespace tensorspan::python
