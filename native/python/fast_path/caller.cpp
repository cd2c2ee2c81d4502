#include "python/fast_path/caller.h"

#include "core/base/protocol.h"

namespace tensorspan::python {
namespace {

using protocol::CallField;
using protocol::MessageField;

bool contains(PyObject* tuple, const void* object) {
  for (Py_ssize_t index = Py_SIZE(tuple); index-- > 0;) {
    if (PyTuple_GetItem(tuple, index) == object) return true;
  }
  return false;
}

/// The object that a handle value starts from, or null for any other value.
PyObject* handle_in(PyObject* wire, PyObject* handles) {
  if (list_size(wire) < 2 || small_integer(PyList_GetItem(wire, 0)) != protocol::Tag::kHandle) return nullptr;
  const int64_t index = small_integer(PyList_GetItem(wire, 1)).value_or(-1);
  return index >= 0 && index < Py_SIZE(handles) ? PyTuple_GetItem(handles, index) : nullptr;
}

/// Follows the names in a list from position `first`. Gives nothing, and reads no attribute, unless all are text.
std::optional<Ref> follow(PyObject* owner, PyObject* names, Py_ssize_t first) {
  const Py_ssize_t count = list_size(names);
  for (Py_ssize_t index = first; index < count; ++index) {
    if (!PyUnicode_CheckExact(PyList_GetItem(names, index))) return std::nullopt;
  }
  std::optional<Ref> found = share(owner);
  for (Py_ssize_t index = first; index < count; ++index) {
    found.emplace(attribute(found->get(), PyList_GetItem(names, index)));
  }
  return found;
}

/// The iterator of a call that is `@next` of a handle, or null.
PyObject* iterator_to_step(const Message& call, PyObject* handles) {
  PyObject* const target = call[CallField::kTarget];
  PyObject* const args = call[CallField::kArgs];
  if (list_size(args) != 1 || !PyUnicode_CheckExact(target) || call[CallField::kKwargs] != Py_None) return nullptr;
  PyObject* const wire = PyList_GetItem(args, 0);
  PyObject* const iterator = list_size(wire) == 2 ? handle_in(wire, handles) : nullptr;
  return iterator != nullptr && PyUnicode_CompareWithASCIIString(target, "@next") == 0 ? iterator : nullptr;
}

std::optional<Ref> decode_positional(PlainDecoder& decoder, PyObject* wires, PyObject* hints) {
  static PyObject* const positional = intern("positional");
  static PyObject* const other_positional = intern("other_positional");
  const Ref listed = attribute(hints, positional);
  Ref args(PyTuple_New(Py_SIZE(wires)));
  for (Py_ssize_t index = 0; index < Py_SIZE(wires); ++index) {
    const Ref hint = index < list_size(listed.get()) ? share(PyList_GetItem(listed.get(), index))
                                                     : attribute(hints, other_positional);
    std::optional<Ref> value = decoder.decode(PyList_GetItem(wires, index), hint.get());
    if (!value) return std::nullopt;
    PyTuple_SetItem(args.get(), index, value->release());
  }
  return args;
}

/// `wires` has names and values in turn.
std::optional<Ref> decode_keywords(PlainDecoder& decoder, PyObject* wires, PyObject* hints) {
  static PyObject* const named = intern("named");
  static PyObject* const other_named = intern("other_named");
  const Py_ssize_t count = list_size(wires);
  if (count % 2 != 0) return std::nullopt;
  const Ref by_name = attribute(hints, named);
  Ref kwargs(PyDict_New());
  for (Py_ssize_t index = 0; index < count; index += 2) {
    PyObject* const name = PyList_GetItem(wires, index);
    if (!PyUnicode_CheckExact(name)) return std::nullopt;
    PyObject* const own_hint = PyDict_GetItemWithError(by_name.get(), name);
    const Ref hint = own_hint != nullptr ? share(own_hint) : attribute(hints, other_named);
    const std::optional<Ref> value = decoder.decode(PyList_GetItem(wires, index + 1), hint.get());
    if (!value) return std::nullopt;
    if (PyDict_SetItem(kwargs.get(), name, value->get()) != 0) throw Raised{};
  }
  return kwargs;
}

}  // namespace

Caller::Caller(PyObject* parts)
    : rules_(attribute(parts, "plain_rules").get()),
      modes_(parts),
      handles_(attribute(parts, "handles")),
      known_targets_(attribute(parts, "known_targets")),
      special_functions_(PySequence_Tuple(attribute(parts, "special_functions").get())),
      method_types_(PySequence_Tuple(attribute(parts, "method_types").get())),
      hints_for_(attribute(parts, "hints_for")),
      upkeep_(attribute(parts, "upkeep")),
      invoke_(attribute(parts, "invoke")),
      call_restoring_modes_(attribute(parts, "call_restoring_modes")),
      step_iterator_(attribute(parts, "step_iterator")) {}

std::optional<Ref> Caller::find_handles(const Message& call) const {
  PyObject* const references = call[MessageField::kReferences];
  if (references == Py_None) return share(no_args_.get());
  const Py_ssize_t count = list_size(references);
  if (count < 0) return std::nullopt;
  Ref objects(PyTuple_New(count));
  for (Py_ssize_t index = 0; index < count; ++index) {
    PyObject* const reference = PyList_GetItem(references, index);
    PyObject* const object = PyLong_CheckExact(reference) ? PyDict_GetItem(handles_.get(), reference) : nullptr;
    if (object == nullptr) return std::nullopt;
    PyTuple_SetItem(objects.get(), index, Py_NewRef(object));
  }
  return objects;
}

Ref Caller::call(const Message& call, PyObject* tensors, PyObject* handles) {
  if (PyObject* const iterator = iterator_to_step(call, handles); iterator != nullptr && !has_imported()) {
    return call_python(step_iterator_.get(), modes_.take().get(), iterator);
  }
  const std::optional<Ref> found = find_function(call[CallField::kTarget], handles);
  if (!found) return invoke(call, tensors, handles, nullptr);
  PyObject* const function = found->get();
  const bool needs_invoker = contains(special_functions_.get(), function) || may_step_iterator(function, handles);
  const std::optional<Decoded> decoded =
      needs_invoker ? std::nullopt : decode_arguments(call, {tensors, handles, call[CallField::kArrays], function});
  // Finding the function, or its hints, may have imported something too.
  if (!decoded || has_imported()) return invoke(call, tensors, handles, function);

  PyObject* const kwargs = decoded->kwargs ? decoded->kwargs->get() : nullptr;
  if (!call.is_true(CallField::kMayCancel)) return Ref(PyObject_Call(function, decoded->args.get(), kwargs));
  return call_python(call_restoring_modes_.get(), call[MessageField::kId], modes_.take().get(), function,
                     decoded->args.get(), kwargs != nullptr ? kwargs : Py_None);
}

std::optional<Ref> Caller::find_function(PyObject* target, PyObject* handles) const {
  if (PyUnicode_CheckExact(target)) {
    PyObject* const path = PyDict_GetItem(known_targets_.get(), target);
    return path != nullptr ? follow(PyList_GetItem(path, 0), path, 1) : std::nullopt;
  }
  PyObject* const owner = handle_in(target, handles);
  return owner != nullptr ? follow(owner, target, 2) : std::nullopt;
}

std::optional<Caller::Decoded> Caller::decode_arguments(const Message& call, const PlainDecoder::Call& context) const {
  PyObject* const positional = call[CallField::kArgs];
  PyObject* const keywords = call[CallField::kKwargs];
  if (list_size(positional) < 0) return std::nullopt;
  if (Py_SIZE(positional) == 0 && keywords == Py_None) return Decoded{share(no_args_.get()), std::nullopt};
  const Ref hints = call_python(hints_for_.get(), context.function);
  PlainDecoder decoder(rules_, context);
  std::optional<Ref> args = decode_positional(decoder, positional, hints.get());
  if (!args) return std::nullopt;
  if (keywords == Py_None) return Decoded{std::move(*args), std::nullopt};
  std::optional<Ref> kwargs = decode_keywords(decoder, keywords, hints.get());
  if (!kwargs) return std::nullopt;
  return Decoded{std::move(*args), std::move(kwargs)};
}

/// True wherever `iterator_for` in _bridge/calls/iterators.py might find an iterator.
bool Caller::may_step_iterator(PyObject* function, PyObject* handles) const {
  static PyObject* const self = intern("__self__");
  for (Py_ssize_t index = 0; index < Py_SIZE(handles); ++index) {
    PyObject* const object = PyTuple_GetItem(handles, index);
    if (PyIter_Check(object) || PyAIter_Check(object)) return true;
  }
  return Py_SIZE(handles) > 0 && contains(method_types_.get(), Py_TYPE(function)) &&
         PyIter_Check(attribute(function, self).get());
}

bool Caller::has_imported() const {
  static PyObject* const module_count = intern("module_count");
  return small_integer(attribute(upkeep_.get(), module_count).get()) != PyDict_Size(modules_);
}

Ref Caller::invoke(const Message& call, PyObject* tensors, PyObject* handles, PyObject* function) const {
  PyObject* const may_cancel = call.is_true(CallField::kMayCancel) ? Py_True : Py_False;
  // A null `function` ends the arguments early.
  return call_python(invoke_.get(), call[MessageField::kId], call[CallField::kWithin], call[CallField::kTarget],
                     call[CallField::kArgs], call[CallField::kKwargs], call[CallField::kArrays], may_cancel, tensors,
                     handles, function);
}

}  // namespace tensorspan::python
