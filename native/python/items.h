#pragma once

#include "core/item/item.h"
#include "python/binding.h"

/// A checkpoint's items and values, in the forms that _native.pyi describes.
namespace tensorspan::python {

Ref from_item(Item item);
Item to_item(PyObject* object);

Ref from_value(const Value& value);
Value to_value(PyObject* encoded);

/// Makes a path from the bytes that `os.fsencode` gives.
std::string to_path(PyObject* bytes);

/// A list of `make(0)` to `make(count - 1)`.
template <typename Make>
Ref make_list(size_t count, Make&& make) {
  Ref list(PyList_New(static_cast<Py_ssize_t>(count)));
  for (size_t at = 0; at < count; ++at) PyList_SetItem(list.get(), static_cast<Py_ssize_t>(at), make(at).release());
  return list;
}

/// Gives what `convert` makes of each element of a sequence.
template <typename Convert>
auto to_vector(PyObject* sequence, Convert&& convert) {
  const Ref tuple(PySequence_Tuple(sequence));
  const Py_ssize_t count = PyTuple_Size(tuple.get());
  std::vector<decltype(convert(sequence))> converted;
  converted.reserve(static_cast<size_t>(count));
  for (Py_ssize_t at = 0; at < count; ++at) converted.push_back(convert(PyTuple_GetItem(tuple.get(), at)));
  return converted;
}

template <typename... Refs>
Ref tuple_of(const Refs&... fields) {
  return Ref(PyTuple_Pack(sizeof...(fields), fields.get()...));
}

}  // namespace tensorspan::python
