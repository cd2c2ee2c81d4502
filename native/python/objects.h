// Small operations on Python objects, for code that runs on every call.

#pragma once

#include <optional>

#include "python/binding.h"

namespace tensorspan::python {

/// The interned string `text`, which is never freed. Keep it in a static.
inline PyObject* intern(const char* text) { return Ref(PyUnicode_InternFromString(text)).release(); }

inline Ref share(PyObject* object) { return Ref(Py_NewRef(object)); }

inline Ref attribute(PyObject* owner, PyObject* name) { return Ref(PyObject_GetAttr(owner, name)); }
inline Ref attribute(PyObject* owner, const char* name) { return Ref(PyObject_GetAttrString(owner, name)); }

template <typename... Objects>
Ref call_python(PyObject* function, Objects*... arguments) {
  return Ref(PyObject_CallFunctionObjArgs(function, arguments..., nullptr));
}

/// The value of `object`, if it is an integer of 64 bits and of no subclass.
inline std::optional<int64_t> small_integer(PyObject* object) {
  if (!PyLong_CheckExact(object)) return std::nullopt;
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
  return overflow == 0 ? std::optional(value) : std::nullopt;
}

/// The length of `object`, or -1 unless it is a list of no subclass.
inline Py_ssize_t list_size(PyObject* object) { return PyList_CheckExact(object) ? PyList_Size(object) : -1; }

}  // namespace tensorspan::python
