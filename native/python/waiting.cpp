// Waiting for input from several sources, and waking a thread that does so.
#include "core/os/wait.h"
#include "core/os/wake_signal.h"
#include "python/connection.h"

namespace tensorspan::python {
namespace {

using SignalBox = Box<os::WakeSignal>;

Ref new_wake_signal(PyObject*, Arguments) { return SignalBox::make(os::WakeSignal::create()); }

template <void (os::WakeSignal::*Action)() const>
Ref act_on_signal(PyObject* self, Arguments) {
  // A system call may take a while, and a thread that it wakes wants the GIL.
  without_gil([&signal = SignalBox::of(self)] { (signal.*Action)(); });
  return none();
}

Ref signal_fileno(PyObject* self, Arguments) { return Ref(PyLong_FromLong(SignalBox::of(self).waiting_end())); }

// This owns no reference while it waits, since a daemon thread may be unwound from there without the GIL.
Ref wait_for_input(PyObject*, Arguments arguments) {
  const Py_ssize_t count = PyTuple_Size(arguments[0]);
  if (count < 0) throw Raised{};
  std::vector<os::Watch> watches;
  watches.reserve(static_cast<size_t>(count));
  for (Py_ssize_t i = 0; i < count; ++i) {
    PyObject* const source = PyTuple_GetItem(arguments[0], i);
    watches.push_back({source == Py_None ? -1 : PyObject_AsFileDescriptor(source)});
    if (PyErr_Occurred() != nullptr) throw Raised{};
  }
  const double seconds = to_seconds(arguments[1]);
  without_gil([&] { os::wait(watches, seconds); });
  Ref ready(PyList_New(0));
  for (Py_ssize_t i = 0; i < count; ++i) {
    if (!watches[static_cast<size_t>(i)].is_ready) continue;
    if (PyList_Append(ready.get(), PyTuple_GetItem(arguments[0], i)) != 0) throw Raised{};
  }
  return ready;
}

PyMethodDef methods[] = {method<act_on_signal<&os::WakeSignal::send>, 0>("send"),
                         method<act_on_signal<&os::WakeSignal::clear>, 0>("clear"),
                         method<signal_fileno, 0>("fileno"),
                         {}};
PyMethodDef functions[] = {
    method<new_wake_signal, 0>("new_wake_signal"), method<wait_for_input, 2>("wait_for_input"), {}};

}  // namespace

void define_waiting(PyObject* module) {
  SignalBox::define(module, "tensorspan._native.WakeSignal", {{Py_tp_methods, methods}});
  add_functions(module, functions);
}

}  // namespace tensorspan::python
