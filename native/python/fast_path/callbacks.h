#pragma once

#include "python/fast_path/messages.h"

namespace tensorspan::python {

/// Sends the callbacks whose arguments are plain values, and reads the answers that are. _native.pyi describes the
/// methods. Any thread may use it.
class PlainCallbacks {
 public:
  explicit PlainCallbacks(PyObject* parts) : messages_(parts) {}

  bool send(int64_t callback, PyObject* reference, PyObject* args);
  void read(int64_t callback, PyObject* hint, PyObject* queue, double seconds);

 private:
  Messages messages_;
};

}  // namespace tensorspan::python
