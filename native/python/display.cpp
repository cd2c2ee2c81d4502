#include "python/display.h"

#include "core/display/display.h"
#include "python/items.h"

namespace tensorspan::python {
namespace {

/// `show` runs without the GIL, since it may wait for a disk.
template <typename Show>
Ref bundle_of(Show&& show) {
  display::Shown shown;
  without_gil([&] { shown = show(); });
  return Ref(
      Py_BuildValue("{sOsO}", "text/html", from_text(shown.html).get(), "text/plain", from_text(shown.text).get()));
}

display::Subject to_subject(PyObject* item, PyObject* refusal) {
  return {to_item(item), std::string(to_text(refusal))};
}

Ref show_item(PyObject*, Arguments arguments) {
  const display::Subject subject = to_subject(arguments[0], arguments[1]);
  return bundle_of([&] { return display::show_tensor(subject); });
}

Ref show_reader(PyObject*, Arguments arguments) {
  const Index& index = Box<Index>::of(arguments[0]);
  return bundle_of([&] { return display::show_checkpoint(index); });
}

Ref show_collection(PyObject*, Arguments arguments) {
  display::Collection collection;
  collection.tensors = to_vector(arguments[0], [](PyObject* row) {
    PyObject *name = nullptr, *item = nullptr, *refusal = nullptr;
    if (!PyArg_UnpackTuple(row, "tensor", 3, 3, &name, &item, &refusal)) throw Raised{};
    return std::pair(std::string(to_text(name)), to_subject(item, refusal));
  });
  collection.tensor_count = static_cast<uint64_t>(to_integer(arguments[1]));
  collection.values = to_vector(arguments[2], [](PyObject* row) {
    PyObject *name = nullptr, *value = nullptr;
    if (!PyArg_UnpackTuple(row, "value", 2, 2, &name, &value)) throw Raised{};
    return std::pair(std::string(to_text(name)), std::string(to_text(value)));
  });
  collection.value_count = static_cast<uint64_t>(to_integer(arguments[3]));
  collection.is_whole = to_bool(arguments[4]);
  return bundle_of([&] { return display::show_collection(collection); });
}

Ref show_closed(PyObject*, Arguments arguments) {
  const std::string path = to_path(arguments[0]);
  return bundle_of([&] { return display::show_notice("Checkpoint", path, "closed"); });
}

PyMethodDef functions[] = {
    method<show_item, 2>("display_item"),
    method<show_reader, 1>("display_reader"),
    method<show_collection, 5>("display_collection"),
    method<show_closed, 1>("display_closed"),
    {},
};

}  // namespace

PyObject* tensor_bundle(PyObject* self, PyObject*, PyObject*) {
  return guarded([&] {
    const display::Subject subject{to_item(self), {}};
    return bundle_of([&] { return display::show_tensor(subject); });
  });
}

Ref tensor_html(PyObject* self, Arguments) {
  return Ref(PyMapping_GetItemString(Ref(tensor_bundle(self, nullptr, nullptr)).get(), "text/html"));
}

void define_display(PyObject* module) {
  add_functions(module, functions);
  if (PyModule_AddIntConstant(module, "LISTED_TENSORS", display::kListedTensors) != 0) throw Raised{};
  if (PyModule_AddIntConstant(module, "LISTED_VALUES", display::kListedValues) != 0) throw Raised{};
}

}  // namespace tensorspan::python
