#include "python/values/plain.h"

#include "python/objects.h"

namespace tensorspan::python {
namespace {

/// Copying longer text or bytes costs more than the way through Python, which also applies a message's limits.
constexpr Py_ssize_t kLongestText = 1 << 16;
/// Up to here a float holds every integer.
constexpr int64_t kLargestExactInteger = int64_t{1} << 53;

bool is_scalar(PyObject* object) {
  return PyLong_CheckExact(object) || PyFloat_CheckExact(object) || PyUnicode_CheckExact(object) || object == Py_None ||
         PyBool_Check(object) || PyBytes_CheckExact(object);
}

bool encode_text(PyObject* value, Packer& out) {
  if (PyUnicode_GetLength(value) > kLongestText) return false;
  Py_ssize_t size = 0;
  const char* const start = PyUnicode_AsUTF8AndSize(value, &size);
  // A lone surrogate and a leading byte-order mark both need UTF-16.
  if (start == nullptr) {
    PyErr_Clear();
    return false;
  }
  const std::string_view text(start, static_cast<size_t>(size));
  if (text.starts_with("\xef\xbb\xbf")) return false;
  out.text(text);
  return true;
}

}  // namespace

std::optional<Ref> decode_plain(PyObject* wire, PyObject* hint) {
  static PyObject* const is_float = intern("is_float");
  static PyObject* const converts = intern("converts");
  if (!is_scalar(wire) || attribute(hint, converts).get() != Py_False) return std::nullopt;
  const std::optional<int64_t> integer = small_integer(wire);
  if (integer && *integer >= -kLargestExactInteger && *integer <= kLargestExactInteger &&
      attribute(hint, is_float).get() == Py_True) {
    return Ref(PyFloat_FromDouble(static_cast<double>(*integer)));
  }
  return share(wire);
}

bool encode_plain(PyObject* value, Packer& out) {
  if (value == Py_None) {
    out.nil();
  } else if (const std::optional<int64_t> integer = small_integer(value)) {
    out.integer(*integer);
  } else if (PyFloat_CheckExact(value)) {
    // A whole float needs its tag only inside a container, which is where the host keeps the mark.
    out.real(PyFloat_AsDouble(value));
  } else if (PyBool_Check(value)) {
    out.boolean(value == Py_True);
  } else if (PyBytes_CheckExact(value) && Py_SIZE(value) <= kLongestText) {
    out.binary(Bytes(value).span());
  } else {
    return PyUnicode_CheckExact(value) && encode_text(value, out);
  }
  return true;
}

}  // namespace tensorspan::python
