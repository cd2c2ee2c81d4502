#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <span>
#include <string_view>
#include <utility>

#include "core/base/error.h"
#include "core/tensor/tensor.h"

namespace tensorspan::python {

/// Thrown when a Python exception is already set.
struct Raised {};

/// Owns one reference. Needs the GIL.
class Ref {
 public:
  /// Takes a new reference as the C API returns it, and throws `Raised` for null.
  explicit Ref(PyObject* object) : object_(object) {
    if (object == nullptr) throw Raised{};
  }
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  ~Ref() { Py_XDECREF(object_); }

  PyObject* get() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }

 private:
  PyObject* object_;
};

/// The bytes of an object with the buffer protocol, valid while this lives.
class Bytes {
 public:
  explicit Bytes(PyObject* object) {
    if (PyObject_GetBuffer(object, &view_, PyBUF_SIMPLE) != 0) throw Raised{};
  }
  Bytes(const Bytes&) = delete;
  ~Bytes() { PyBuffer_Release(&view_); }

  std::span<const std::byte> span() const {
    return {static_cast<const std::byte*>(view_.buf), static_cast<size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

/// Runs `work` with the GIL released. It may throw, and must not touch Python objects.
template <typename Work>
void without_gil(Work&& work) {
  // Not a destructor: during interpreter shutdown, taking the GIL back ends a daemon thread by unwinding its stack.
  PyThreadState* const state = PyEval_SaveThread();
  std::exception_ptr failure;
  try {
    work();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  PyEval_RestoreThread(state);
  if (failure) std::rethrow_exception(failure);
}

/// A `TensorspanError` instance.
Ref make_error(const Error& error);
void set_error(const std::exception& error) noexcept;

/// Runs `body`, which returns a `Ref`, and turns what it throws into a Python exception.
template <typename Body>
PyObject* guarded(Body&& body) {
  try {
    return body().release();
  } catch (const Raised&) {
  } catch (const std::exception& error) {
    set_error(error);
  }
  return nullptr;
}

using Arguments = std::span<PyObject* const>;

/// The table row of a function or method that takes exactly `Count` positional arguments.
template <Ref (*Function)(PyObject* self, Arguments), Py_ssize_t Count>
PyMethodDef method(const char* name, const char* doc = nullptr) {
  const auto call = +[](PyObject* self, PyObject* const* arguments, Py_ssize_t count) -> PyObject* {
    if (count != Count) return PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", Count, count);
    return guarded([&] { return Function(self, {arguments, static_cast<size_t>(count)}); });
  };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call)), METH_FASTCALL, doc};
}

/// A Python object around a C++ value.
template <typename T>
struct Box {
  PyObject_HEAD T value;

  static inline PyTypeObject* type = nullptr;

  template <typename... Parts>
  static Ref make(Parts&&... parts) {
    T made(std::forward<Parts>(parts)...);
    Ref self(PyType_GenericAlloc(type, 0));
    new (&reinterpret_cast<Box*>(self.get())->value) T(std::move(made));
    return self;
  }

  static T& of(PyObject* object) {
    if (Py_TYPE(object) != type) {
      PyErr_Format(PyExc_TypeError, "expected %R, got %R", type, Py_TYPE(object));
      throw Raised{};
    }
    return reinterpret_cast<Box*>(object)->value;
  }

  static void dealloc(PyObject* self) {
    reinterpret_cast<Box*>(self)->value.~T();
    PyObject_Free(self);
    Py_DECREF(type);
  }

  /// Creates the type, which Python cannot instantiate or subclass. `name` is dotted and static.
  static void define(PyObject* module, const char* name, std::vector<PyType_Slot> slots) {
    slots.push_back({Py_tp_dealloc, reinterpret_cast<void*>(dealloc)});
    slots.push_back({0, nullptr});
    PyType_Spec spec{name, sizeof(Box), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
    type = reinterpret_cast<PyTypeObject*>(Ref(PyType_FromSpec(&spec)).release());
    if (PyModule_AddType(module, type) != 0) throw Raised{};
  }
};

inline Ref none() { return Ref(Py_NewRef(Py_None)); }
inline Ref from_bool(bool value) { return Ref(PyBool_FromLong(value)); }
Ref from_text(std::string_view text);
Ref from_bytes(std::span<const std::byte> first, std::span<const std::byte> second = {});
Ref from_dims(const Dims& dims);

bool to_bool(PyObject* object);
int64_t to_integer(PyObject* object);
/// Valid while `object` lives.
std::string_view to_text(PyObject* object);
Dims to_dims(PyObject* sequence);
DType to_dtype(PyObject* name);

void add_functions(PyObject* module, PyMethodDef* table);

/// One for each file of the extension.
void define_tensor(PyObject* module);
void define_capsules(PyObject* module);
void define_connection(PyObject* module);
void define_frames(PyObject* module);
void define_sockets(PyObject* module);
void define_waiting(PyObject* module);
void define_allocators(PyObject* module);
void define_quantized(PyObject* module);
void define_reader(PyObject* module);
void define_writer(PyObject* module);
void define_walks(PyObject* module);

}  // namespace tensorspan::python
