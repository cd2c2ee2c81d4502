#include "python/with_gil.h"

namespace tensorspan::python {
namespace {

Ref take_exception() {
  PyObject* type = nullptr;
  PyObject* exception = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &exception, &traceback);
  PyErr_NormalizeException(&type, &exception, &traceback);
  if (traceback != nullptr) PyException_SetTraceback(exception, traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return Ref(exception);
}

}  // namespace

Held hold(Ref object) {
  return {object.release(), [](PyObject* held) {
            const PyGILState_STATE state = PyGILState_Ensure();
            Py_DECREF(held);
            PyGILState_Release(state);
          }};
}

void with_gil(const std::function<void()>& work) {
  // As in `without_gil`, no destructor gives the GIL back.
  const PyGILState_STATE state = PyGILState_Ensure();
  std::exception_ptr failure;
  try {
    work();
  } catch (const Raised&) {
    failure = std::make_exception_ptr(Carried(hold(take_exception())));
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  PyGILState_Release(state);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tensorspan::python
