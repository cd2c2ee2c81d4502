#include "python/values/decoder.h"

#include <algorithm>

#include "core/base/protocol.h"

namespace tensorspan::python {
namespace {

using Value = ValueDecoder::Value;
using protocol::Tag;

constexpr int64_t kLargestExactFloat = int64_t{1} << 53;
constexpr Py_ssize_t kFirstRecordField = 3;
constexpr Py_ssize_t kFirstRowValue = 2;

struct HintNames {
  PyObject* is_float = intern("is_float");
  PyObject* has_like_items = intern("has_like_items");
  PyObject* has_fields = intern("has_fields");
  PyObject* item = intern("item");
  PyObject* value = intern("value");
};

const HintNames& hint_names() {
  static const HintNames names;
  return names;
}

/// Whether the wire stands for itself, whatever its hint.
bool is_never_hinted(PyObject* wire) {
  return PyFloat_CheckExact(wire) || PyUnicode_CheckExact(wire) || wire == Py_None || PyBool_Check(wire) ||
         PyBytes_CheckExact(wire);
}

bool is_undefined(PyObject* wire) { return list_size(wire) == 1 && tag_of(wire) == Tag::kUndefined; }

/// Whether a dict gives the fields of a class, for which one that is undefined is absent. Otherwise it is None.
bool has_fields(PyObject* hint) { return attribute(hint, hint_names().has_fields).get() == Py_True; }

Value read_whole_float(PyObject* wire) {
  PyObject* const number = Py_SIZE(wire) > 1 ? PyList_GetItem(wire, 1) : Py_None;
  return PyLong_CheckExact(number) || PyFloat_CheckExact(number) ? Value(Ref(PyNumber_Float(number))) : std::nullopt;
}

Value read_texts(PyObject* wire) {
  const Ref separator(PyUnicode_FromOrdinal(0));
  Ref texts(PyList_New(0));
  for (Py_ssize_t at = 1; at < Py_SIZE(wire); ++at) {
    PyObject* const piece = PyList_GetItem(wire, at);
    if (!PyUnicode_CheckExact(piece)) return std::nullopt;
    const Ref parts(PyUnicode_Split(piece, separator.get(), -1));
    if (PyList_SetSlice(texts.get(), PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, parts.get()) != 0) throw Raised{};
  }
  return texts;
}

void set_entry(const Ref& dict, PyObject* key, const Ref& value) {
  if (PyDict_SetItem(dict.get(), key, value.get()) != 0) throw Raised{};
}

}  // namespace

const ValueDecoder::Facts& ValueDecoder::facts_of(PyObject* hint) {
  if (const auto known = facts_.find(hint); known != facts_.end()) return known->second;
  const HintNames& names = hint_names();
  const auto flag = [&](PyObject* name) { return attribute(hint, name).get() == Py_True; };
  Facts facts{share(hint), flag(names.is_float), std::nullopt};
  if (flag(names.has_like_items)) {
    facts.item.emplace(PyObject_CallMethodObjArgs(hint, names.item, Ref(PyLong_FromLong(0)).get(), nullptr));
  }
  return facts_.emplace(hint, std::move(facts)).first->second;
}

Ref ValueDecoder::hint_of_item(PyObject* hint, Py_ssize_t index) {
  if (hint == no_hint_) return share(hint);
  if (const Facts& facts = facts_of(hint); facts.item) return share(facts.item->get());
  return Ref(PyObject_CallMethodObjArgs(hint, hint_names().item, Ref(PyLong_FromSsize_t(index)).get(), nullptr));
}

Ref ValueDecoder::hint_of_value(PyObject* hint, PyObject* key) const {
  return Ref(hint == no_hint_ ? Py_NewRef(hint) : PyObject_CallMethodObjArgs(hint, hint_names().value, key, nullptr));
}

Value ValueDecoder::read(PyObject* wire, PyObject* hint, int depth) {
  if (Value plain = read_plain(wire, hint, depth); plain || has_given_up_) return plain;
  Value other = read_other(wire, hint, depth);
  has_given_up_ = !other;
  return other;
}

Value ValueDecoder::read_plain(PyObject* wire, PyObject* hint, int depth) {
  if (is_never_hinted(wire)) return share(wire);
  if (PyLong_CheckExact(wire)) {
    if (hint == no_hint_ || attribute(hint, hint_names().is_float).get() != Py_True) return share(wire);
    const std::optional<int64_t> number = small_integer(wire);
    const bool is_exact = number && *number >= -kLargestExactFloat && *number <= kLargestExactFloat;
    return is_exact ? Ref(PyFloat_FromDouble(static_cast<double>(*number))) : share(wire);
  }
  const int64_t tag = tag_of(wire);
  if (tag == Tag::kFloat) return read_whole_float(wire);
  // Rows are two levels, and Python has the message for what is too deep.
  if (depth + 2 > int{protocol::kMaxDepth}) return std::nullopt;
  switch (tag) {
    case Tag::kList:
      return read_items(wire, hint, depth + 1);
    case Tag::kTuple: {
      const Value items = read_items(wire, hint, depth + 1);
      return items ? Value(Ref(PyList_AsTuple(items->get()))) : std::nullopt;
    }
    case Tag::kDict:
      return read_dict(wire, hint, depth + 1);
    case Tag::kRows:
      return read_rows(wire, hint, depth + 2);
    case Tag::kTexts:
      return read_texts(wire);
    case Tag::kRecord:
      return read_record(wire, hint, depth + 1);
    default:
      return std::nullopt;
  }
}

Value ValueDecoder::read_part(PyObject* wire, Py_ssize_t position, PyObject* part_hint, PyObject* hint, int depth) {
  try {
    return read(PyList_GetItem(wire, position), part_hint, depth);
  } catch (const Raised&) {
    note_failure(wire, position, hint);
    throw;
  }
}

Value ValueDecoder::read_items(PyObject* wire, PyObject* hint, int depth) {
  const Py_ssize_t count = Py_SIZE(wire) - 1;
  Ref items(PyList_GetSlice(wire, 1, count + 1));
  for (Py_ssize_t at = 0; at < count; ++at) {
    PyObject* const item = PyList_GetItem(items.get(), at);
    if (is_never_hinted(item) || (hint == no_hint_ && PyLong_CheckExact(item))) continue;
    Value made = read_part(wire, at + 1, hint_of_item(hint, at).get(), hint, depth);
    if (!made) return std::nullopt;
    PyList_SetItem(items.get(), at, made->release());
  }
  return items;
}

Value ValueDecoder::read_dict(PyObject* wire, PyObject* hint, int depth) {
  const Py_ssize_t size = Py_SIZE(wire);
  if (size % 2 == 0) return std::nullopt;
  for (Py_ssize_t at = 1; at < size; at += 2) {
    PyObject* const key = PyList_GetItem(wire, at);
    if (!PyUnicode_CheckExact(key) && !PyLong_CheckExact(key)) return std::nullopt;
  }
  Ref dict(PyDict_New());
  Py_ssize_t entries = 0;
  for (Py_ssize_t at = 1; at < size; at += 2) {
    PyObject* const key = PyList_GetItem(wire, at);
    PyObject* const item = PyList_GetItem(wire, at + 1);
    if (is_undefined(item) && has_fields(hint)) continue;
    const Value value = is_never_hinted(item) ? share(item)
                        : is_undefined(item)  ? none()
                                              : read_part(wire, at + 1, hint_of_value(hint, key).get(), hint, depth);
    if (!value) return std::nullopt;
    set_entry(dict, key, *value);
    ++entries;
  }
  return PyDict_Size(dict.get()) == entries ? Value(std::move(dict)) : std::nullopt;
}

Value ValueDecoder::read_rows(PyObject* wire, PyObject* hint, int depth) {
  const Py_ssize_t size = Py_SIZE(wire);
  PyObject* const listed = size > kFirstRowValue ? PyList_GetItem(wire, 1) : Py_None;
  const Py_ssize_t width = PyList_CheckExact(listed) ? Py_SIZE(listed) : 0;
  if (width == 0 || (size - kFirstRowValue) % width != 0) return std::nullopt;
  if (hint != no_hint_ && !facts_of(hint).item) return std::nullopt;

  // Copying a dict that has the keys already is quicker than growing an empty one.
  const Ref blank(PyDict_New());
  const Ref row_hint = hint_of_item(hint, 0);
  std::vector<std::pair<Ref, Ref>> columns;
  for (Py_ssize_t at = 0; at < width; ++at) {
    PyObject* const key = PyList_GetItem(listed, at);
    if (!PyUnicode_CheckExact(key)) return std::nullopt;
    set_entry(blank, key, none());
    columns.emplace_back(share(key), hint_of_value(row_hint.get(), key));
  }
  if (PyDict_Size(blank.get()) != width) return std::nullopt;

  // A list with empty places must not be seen by Python code, which a subclass may run.
  Ref rows(PyList_New(0));
  for (Py_ssize_t position = kFirstRowValue; position < size;) {
    const Ref row(PyDict_Copy(blank.get()));
    for (const auto& [key, value_hint] : columns) {
      if (!is_undefined(PyList_GetItem(wire, position))) {
        const Value value = read_part(wire, position, value_hint.get(), hint, depth);
        if (!value) return std::nullopt;
        set_entry(row, key.get(), *value);
      } else if (has_fields(row_hint.get()) && PyDict_DelItem(row.get(), key.get()) != 0) {
        throw Raised{};
      }
      ++position;
    }
    if (PyList_Append(rows.get(), row.get()) != 0) throw Raised{};
  }
  return rows;
}

Value ValueDecoder::read_record(PyObject* wire, PyObject* hint, int depth) {
  const Py_ssize_t count = Py_SIZE(wire) - kFirstRecordField;
  const bool is_stateless = count >= 0 && PyList_GetItem(wire, 2) == Py_None;
  PyObject* const found = is_stateless ? record_class(PyList_GetItem(wire, 1), hint) : nullptr;
  if (found == nullptr || Py_SIZE(PyTuple_GetItem(found, 1)) != count) return std::nullopt;
  // Its fields go back as they were, whatever their own annotations say. Python code sees no half-made record.
  std::vector<Ref> fields;
  fields.reserve(static_cast<size_t>(count));
  for (Py_ssize_t at = 0; at < count; ++at) {
    Value field = read_part(wire, kFirstRecordField + at, no_hint_, hint, depth);
    if (!field) return std::nullopt;
    fields.push_back(std::move(*field));
  }
  static const auto new_object = reinterpret_cast<newfunc>(PyType_GetSlot(&PyBaseObject_Type, Py_tp_new));
  Ref record(
      new_object(reinterpret_cast<PyTypeObject*>(PyTuple_GetItem(found, 0)), Ref(PyTuple_New(0)).get(), nullptr));
  for (Py_ssize_t at = 0; const Ref& field : fields) {
    PyObject* const name = PyTuple_GetItem(PyTuple_GetItem(found, 1), at++);
    if (PyObject_GenericSetAttr(record.get(), name, field.get()) != 0) throw Raised{};
  }
  note_record(record.get());
  return record;
}

}  // namespace tensorspan::python
