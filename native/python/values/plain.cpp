#include "python/values/plain.h"

namespace tensorspan::python {
namespace {

using protocol::Tag;

/// Whether every library views the tensor as it is. A copy would be made again if the call were declined.
bool is_viewed_by_all(const Tensor& tensor) {
  return tensor.device() == kHost && !tensor.storage()->read_only() && tensor.extent().low >= 0;
}

/// Gives nothing if the library refuses, since the codec in Python then has another way or a better message.
std::optional<Ref> try_converting(PyObject* function, PyObject* array) {
  PyObject* const converted = PyObject_CallFunctionObjArgs(function, array, nullptr);
  if (converted != nullptr || !PyErr_ExceptionMatches(PyExc_Exception)) return Ref(converted);
  PyErr_Clear();
  return std::nullopt;
}

}  // namespace

PlainRules::PlainRules(PyObject* rules)
    : no_hint(attribute(rules, "NO_HINT")),
      importer_for(attribute(rules, "importer_for")),
      exporter_for(attribute(rules, "exporter_for")) {}

ValueDecoder::Value PlainDecoder::decode(PyObject* wire, PyObject* hint) {
  static PyObject* const converts = intern("converts");
  static PyObject* const exact = intern("exact");
  if (hint == rules_.no_hint.get() || attribute(hint, converts).get() == Py_False) return read(wire, hint, 0);
  // Only a handle, or a value that is of the annotation's very class, is sure to need no conversion.
  const int64_t tag = tag_of(wire);
  if (tag == Tag::kHandle) return read(wire, hint, 0);
  Value value = tag == Tag::kTensor || !PyList_CheckExact(wire) ? read(wire, hint, 0) : std::nullopt;
  if (!value) return std::nullopt;
  const int is_exact = PySet_Contains(attribute(hint, exact).get(), reinterpret_cast<PyObject*>(Py_TYPE(value->get())));
  if (is_exact < 0) throw Raised{};
  return is_exact != 0 ? std::move(value) : std::nullopt;
}

ValueDecoder::Value PlainDecoder::read_other(PyObject* wire, PyObject* hint, int) {
  const int64_t index = call_ && list_size(wire) >= 2 ? small_integer(PyList_GetItem(wire, 1)).value_or(-1) : -1;
  if (index < 0) return std::nullopt;
  const int64_t tag = tag_of(wire);
  if (tag == Tag::kTensor && index < Py_SIZE(call_->tensors))
    return read_tensor(wire, static_cast<size_t>(index), hint);
  // Following the names of a member would run the user's code.
  if (tag != Tag::kHandle || Py_SIZE(wire) != 2 || index >= Py_SIZE(call_->handles)) return std::nullopt;
  return share(PyTuple_GetItem(call_->handles, index));
}

ValueDecoder::Value PlainDecoder::read_tensor(PyObject* wire, size_t index, PyObject* hint) {
  PyObject* const tensor = PyTuple_GetItem(call_->tensors, static_cast<Py_ssize_t>(index));
  if (!is_viewed_by_all(Box<Tensor>::of(tensor))) return std::nullopt;
  const bool names_library = Py_SIZE(wire) > 2;
  Ref importer = !names_library && latest_ && latest_->second.get() == hint
                     ? share(latest_->first.get())
                     : call_python(rules_.importer_for.get(), wire, hint, call_->arrays, call_->function);
  if (importer.get() == Py_None) return std::nullopt;
  if (!names_library) latest_.emplace(share(importer.get()), share(hint));

  imported_.resize(static_cast<size_t>(Py_SIZE(call_->tensors)));
  std::optional<Imported>& known = imported_[index];
  if (known) return known->importer.get() == importer.get() ? Value(share(known->array.get())) : std::nullopt;
  Value array = try_converting(importer.get(), tensor);
  if (array) known.emplace(Imported{std::move(importer), share(array->get())});
  return array;
}

bool PlainEncoder::encode(PyObject* value) {
  // An array that is in two arguments is two tensors, each of which the callback may dispose.
  if (!positions_.empty()) positions_.clear();
  if (!PyFloat_CheckExact(value)) return write(value, 0);
  // A whole float needs its tag only inside a container, which is where the host keeps the mark.
  out_.real(PyFloat_AsDouble(value));
  return true;
}

bool PlainEncoder::write_other(PyObject* value, int depth) {
  if (std::exchange(latest_class_, Py_TYPE(value)) != Py_TYPE(value)) {
    exporter_.emplace(call_python(rules_.exporter_for.get(), reinterpret_cast<PyObject*>(Py_TYPE(value))));
  }
  if (exporter_->get() == Py_None || depth >= int{protocol::kMaxDepth}) return false;
  const auto [position, is_new] = positions_.try_emplace(value, std::ssize(arrays_));
  if (is_new) {
    const std::optional<Ref> tensor = try_converting(PyTuple_GetItem(exporter_->get(), 0), value);
    if (!tensor) return false;
    if (!tensors) tensors.emplace(PyList_New(0));
    if (PyList_Append(tensors->get(), tensor->get()) != 0) throw Raised{};
    arrays_.push_back(share(value));
  }
  PyObject* const library = PyTuple_GetItem(exporter_->get(), 1);
  out_.tagged(Tag::kTensor, library == Py_None ? 1 : 2);
  out_.integer(position->second);
  if (library != Py_None) out_.text(to_text(library));
  return true;
}

}  // namespace tensorspan::python
