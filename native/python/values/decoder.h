#pragma once

#include <optional>
#include <unordered_map>

#include "python/objects.h"
#include "python/values/paused_collection.h"

namespace tensorspan::python {

/// Gives -1 for a wire that has no tag.
inline int64_t tag_of(PyObject* wire) {
  return list_size(wire) > 0 ? small_integer(PyList_GetItem(wire, 0)).value_or(-1) : -1;
}

/// Makes plain data from the lists that msgspec has unpacked, as `_values/decode.py` would but many times faster:
/// scalars, lists, tuples, dicts whose keys are text or integers, and records that come back unchanged. A subclass
/// makes the rest. Each `hint` is a `Hint` of `_values/hints.py`.
class ValueDecoder {
 public:
  using Value = std::optional<Ref>;

  /// `no_hint` is `NO_HINT`.
  explicit ValueDecoder(PyObject* no_hint) : no_hint_(no_hint) {}

  /// Gives nothing if the value itself is no plain data, or if the subclass has given up on a part.
  Value read_plain(PyObject* wire, PyObject* hint, int depth);

  /// Reads a value of any kind. Gives nothing if the subclass has given up.
  Value read(PyObject* wire, PyObject* hint, int depth);

 protected:
  ~ValueDecoder() = default;

  /// Makes a part that is no plain data, or gives nothing to give up.
  virtual Value read_other(PyObject* wire, PyObject* hint, int depth) = 0;

  /// Gives a pair of the class in a record's wire and its fields' names, if setting those is all that it takes to put
  /// the record together, and otherwise null. The pair must last as long as this object.
  virtual PyObject* record_class(PyObject* /*class_index*/, PyObject* /*hint*/) { return nullptr; }

  /// Sees each record that has been put together.
  virtual void note_record(PyObject* /*record*/) {}

  /// Sees each container, from the innermost, around a part that has raised. The part is at `position` in `wire`.
  virtual void note_failure(PyObject* /*wire*/, Py_ssize_t /*position*/, PyObject* /*hint*/) {}

  PausedCollection paused_collection_;

 private:
  /// What the walk needs of a hint. Asking Python for each item would take longer than making it.
  struct Facts {
    Ref hint;
    bool is_float;
    /// The hint of every item, or null where that depends on the index.
    std::optional<Ref> item;
  };

  const Facts& facts_of(PyObject* hint);
  Ref hint_of_item(PyObject* hint, Py_ssize_t index);
  Ref hint_of_value(PyObject* hint, PyObject* key) const;

  Value read_part(PyObject* wire, Py_ssize_t position, PyObject* part_hint, PyObject* hint, int depth);
  Value read_items(PyObject* wire, PyObject* hint, int depth);
  Value read_dict(PyObject* wire, PyObject* hint, int depth);
  Value read_rows(PyObject* wire, PyObject* hint, int depth);
  Value read_record(PyObject* wire, PyObject* hint, int depth);

  PyObject* no_hint_;
  bool has_given_up_ = false;
  std::unordered_map<PyObject*, Facts> facts_;
};

}  // namespace tensorspan::python
