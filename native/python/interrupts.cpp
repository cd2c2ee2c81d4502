// What interrupts.py and instruction_watch.py in _bridge/cancel/ cannot do from Python.

#include "python/interrupts.h"

#include "core/os/library.h"
#include "core/os/processes.h"

namespace tensorspan::python {
namespace {

// From CPython 3.11's cpython/pystate.h.
constexpr int kTraceCall = 0;
constexpr int kTraceOpcode = 7;
using TraceFunction = int (*)(PyObject* callback, PyObject* frame, int event, PyObject* argument);

/// For a function of the interpreter that is not in the stable ABI.
template <typename Function>
Function* find_in_interpreter(const char* name) {
  void* const function = os::find_in_program(name);
  if (function == nullptr) fail(Code::Unsupported, "This Python does not export ", name, ".");
  return reinterpret_cast<Function*>(function);
}

int forward_event(PyObject* callback, PyObject* frame, int event, PyObject*) {
  if (event != kTraceCall && event != kTraceOpcode) return 0;
  // The callback may replace the trace function, which drops the interpreter's reference to it.
  const Ref held(Py_NewRef(callback));
  PyObject* const result = PyObject_CallFunctionObjArgs(callback, frame, nullptr);
  Py_XDECREF(result);
  return result == nullptr ? -1 : 0;
}

Ref thread_state_id(PyObject*, Arguments) {
  return Ref(PyLong_FromUnsignedLongLong(PyThreadState_GetID(PyThreadState_Get())));
}

Ref trace_thread(PyObject*, Arguments arguments) {
  static const auto first = find_in_interpreter<PyThreadState*(PyInterpreterState*)>("PyInterpreterState_ThreadHead");
  static const auto next = find_in_interpreter<PyThreadState*(PyThreadState*)>("PyThreadState_Next");
  static const auto set_trace = find_in_interpreter<int(PyThreadState*, TraceFunction, PyObject*)>("_PyEval_SetTrace");
  const auto id = static_cast<uint64_t>(to_integer(arguments[0]));
  PyThreadState* thread = first(PyInterpreterState_Get());
  while (thread != nullptr && PyThreadState_GetID(thread) != id) thread = next(thread);
  if (thread != nullptr && set_trace(thread, forward_event, arguments[1]) != 0) throw Raised{};
  return none();
}

Ref take_eintr(PyObject*, Arguments) { return from_bool(os::take_interruption()); }

PyMethodDef functions[] = {method<thread_state_id, 0>("thread_state_id"),
                           method<trace_thread, 2>("trace_thread"),
                           method<take_eintr, 0>("take_eintr"),
                           {}};

}  // namespace

void define_interrupts(PyObject* module) { add_functions(module, functions); }

}  // namespace tensorspan::python
