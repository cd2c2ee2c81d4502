#include "python/binding.h"

#include <algorithm>
#include <cstring>

namespace tensorspan::python {

Ref make_error(const Error& error) {
  const Ref errors(PyImport_ImportModule("tensorspan._errors"));
  const Ref message = from_text(error.what());
  return Ref(PyObject_CallMethod(errors.get(), "from_core", "sOi", code_name(error.code()), message.get(),
                                 error.system_error()));
}

void set_error(const std::exception& error) noexcept {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    PyErr_NoMemory();
    return;
  }
  try {
    const auto* ours = dynamic_cast<const Error*>(&error);
    const Ref instance = make_error(ours != nullptr ? *ours : Error(Code::System, error.what()));
    PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(instance.get())), instance.get());
  } catch (const Raised&) {
    // What stopped the error from being made is set in its place.
  }
}

Ref from_text(std::string_view text) {
  return Ref(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
}

Ref from_bytes(std::span<const std::byte> first, std::span<const std::byte> second) {
  Ref bytes(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(first.size() + second.size())));
  auto* out = reinterpret_cast<std::byte*>(PyBytes_AsString(bytes.get()));
  std::ranges::copy(second, std::ranges::copy(first, out).out);
  return bytes;
}

Ref from_dims(const Dims& dims) {
  Ref tuple(PyTuple_New(static_cast<Py_ssize_t>(dims.size())));
  Py_ssize_t index = 0;
  for (const int64_t dim : dims) PyTuple_SetItem(tuple.get(), index++, Ref(PyLong_FromLongLong(dim)).release());
  return tuple;
}

bool to_bool(PyObject* object) {
  const int truth = PyObject_IsTrue(object);
  if (truth < 0) throw Raised{};
  return truth != 0;
}

int64_t to_integer(PyObject* object) {
  const long long value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred() != nullptr) throw Raised{};
  return value;
}

std::string_view to_text(PyObject* object) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object, &size);
  if (text == nullptr) throw Raised{};
  return {text, static_cast<size_t>(size)};
}

Dims to_dims(PyObject* sequence) {
  const Ref tuple(PySequence_Tuple(sequence));
  Dims dims;
  for (Py_ssize_t i = 0; i < PyTuple_Size(tuple.get()); ++i)
    dims.push_back(to_integer(PyTuple_GetItem(tuple.get(), i)));
  return dims;
}

DType to_dtype(PyObject* name) {
  const std::optional<DType> dtype = find_dtype(to_text(name));
  if (!dtype) fail(Code::DType, "A tensor cannot have the dtype \"", to_text(name), "\".");
  return *dtype;
}

void add_functions(PyObject* module, PyMethodDef* table) {
  if (PyModule_AddFunctions(module, table) != 0) throw Raised{};
}

}  // namespace tensorspan::python
