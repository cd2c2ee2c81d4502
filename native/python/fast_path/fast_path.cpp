#include "python/fast_path/fast_path.h"

#include "python/fast_path/callbacks.h"
#include "python/fast_path/loop.h"

namespace tensorspan::python {
namespace {

using LoopBox = Box<CallLoop>;
using CallbacksBox = Box<PlainCallbacks>;

Ref new_call_loop(PyObject*, Arguments arguments) { return LoopBox::make(arguments[0]); }
Ref new_plain_callbacks(PyObject*, Arguments arguments) { return CallbacksBox::make(arguments[0]); }

Ref serve(PyObject* self, Arguments arguments) {
  return LoopBox::of(self).serve(static_cast<uint64_t>(to_integer(arguments[0])), arguments[1]);
}

Ref send(PyObject* self, Arguments arguments) {
  return from_bool(CallbacksBox::of(self).send(to_integer(arguments[0]), arguments[1], arguments[2]));
}

Ref read(PyObject* self, Arguments arguments) {
  CallbacksBox::of(self).read(to_integer(arguments[0]), arguments[1], arguments[2], to_seconds(arguments[3]));
  return none();
}

PyMethodDef loop_methods[] = {method<serve, 2>("serve"), {}};
PyMethodDef callback_methods[] = {method<send, 3>("send"), method<read, 4>("read"), {}};
PyMethodDef functions[] = {
    method<new_call_loop, 1>("new_call_loop"), method<new_plain_callbacks, 1>("new_plain_callbacks"), {}};

}  // namespace

void define_fast_path(PyObject* module) {
  LoopBox::define(module, "tensorspan._native.CallLoop", {{Py_tp_methods, loop_methods}});
  CallbacksBox::define(module, "tensorspan._native.PlainCallbacks", {{Py_tp_methods, callback_methods}});
  add_functions(module, functions);
}

}  // namespace tensorspan::python
