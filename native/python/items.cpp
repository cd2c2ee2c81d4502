#include "python/items.h"

#include "core/value/wire.h"

namespace tensorspan::python {
namespace {

Item::Part to_part(PyObject* object) {
  PyObject *role = nullptr, *type = nullptr, *tensor = nullptr;
  if (!PyArg_UnpackTuple(object, "part", 3, 3, &role, &type, &tensor)) throw Raised{};
  return {std::string(to_text(role)), Box<Tensor>::of(tensor), std::string(to_text(type))};
}

}  // namespace

Ref from_item(Item item) {
  if (item.is_plain() && item.parts.size() == 1 && item.attributes.children.empty()) {
    return Box<Tensor>::make(std::move(item.parts[0].tensor));
  }
  const Ref parts = make_list(item.parts.size(), [&](size_t at) {
    Item::Part& part = item.parts[at];
    return tuple_of(from_text(part.role), from_text(part.type), Box<Tensor>::make(std::move(part.tensor)));
  });
  return tuple_of(from_text(item.layout), from_text(item.dtype), from_dims(item.shape), from_value(item.attributes),
                  parts);
}

Item to_item(PyObject* object) {
  if (!PyTuple_CheckExact(object)) return Item::plain(Box<Tensor>::of(object));
  PyObject *layout = nullptr, *dtype = nullptr, *shape = nullptr, *attributes = nullptr, *parts = nullptr;
  if (!PyArg_UnpackTuple(object, "item", 5, 5, &layout, &dtype, &shape, &attributes, &parts)) throw Raised{};
  Item item;
  item.layout = to_text(layout);
  item.dtype = to_text(dtype);
  item.shape = to_dims(shape);
  item.attributes = to_value(attributes);
  item.parts = to_vector(parts, to_part);
  return item;
}

Ref from_value(const Value& value) {
  const std::string encoded = to_wire(value);
  return from_bytes(std::as_bytes(std::span(encoded)));
}

Value to_value(PyObject* encoded) { return from_wire(Bytes(encoded).span()); }

std::string to_path(PyObject* bytes) {
  const Bytes path(bytes);
  return {reinterpret_cast<const char*>(path.span().data()), path.span().size()};
}

}  // namespace tensorspan::python
