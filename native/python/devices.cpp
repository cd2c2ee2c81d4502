#include "python/devices.h"

#include <optional>

#include "core/cuda/context.h"
#include "core/cuda/foreign.h"
#include "core/cuda/transfer.h"

namespace tensorspan::python {
namespace {

Ref surrender(PyObject*, Arguments arguments) {
  if (auto* foreign = cuda::as_foreign(*Box<Tensor>::of(arguments[0]).storage())) foreign->is_surrendered = true;
  return none();
}

Ref stop_deleters(PyObject*, Arguments) {
  without_gil(cuda::stop_foreign_deleters);
  return none();
}

PyMethodDef functions[] = {method<surrender, 1>("surrender"), {}};
PyMethodDef exit_handler = method<stop_deleters, 0>("stop_deleters");

}  // namespace

Tensor copy_device_tensor(const Tensor& source, int device) {
  std::optional<Tensor> copy;
  without_gil([&] {
    Task task;
    cuda::synchronize(source.device());
    copy = cuda::copy_to(source, device, task);
  });
  return std::move(*copy);
}

void define_devices(PyObject* module) {
  add_functions(module, functions);
  // A thread that asks for the GIL while the interpreter ends is killed, and the process with it.
  const Ref handler(PyCFunction_NewEx(&exit_handler, nullptr, nullptr));
  const Ref registered(PyObject_CallMethod(Ref(PyImport_ImportModule("atexit")).get(), "register", "O", handler.get()));
}

}  // namespace tensorspan::python
