// All that the fast path knows of values: plain data, NumPy's and PyTorch's own arrays, and handles. Whatever these
// classes decline, _values/ decodes or encodes instead.

#pragma once

#include <unordered_map>

#include "python/objects.h"
#include "python/values/decoder.h"
#include "python/values/encoder.h"

namespace tensorspan::python {

/// What the two classes below ask of Python. `PlainRules` in _bridge/plain_rules.py has the functions.
struct PlainRules {
  explicit PlainRules(PyObject* rules);

  Ref no_hint;
  Ref importer_for;
  Ref exporter_for;
};

/// Decodes the values of one message. It runs none of the user's code, so declining halfway does no harm.
class PlainDecoder final : ValueDecoder {
 public:
  /// What a call's values may refer to. `tensors` and `handles` are tuples, and `arrays` is the field of a CALL.
  struct Call {
    PyObject* tensors;
    PyObject* handles;
    PyObject* arrays;
    PyObject* function;
  };

  PlainDecoder(const PlainRules& rules, std::optional<Call> call)
      : ValueDecoder(rules.no_hint.get()), rules_(rules), call_(call) {}

  /// Gives what `MessageDecoder.decode` would, or nothing to decline. It leaves `wire` as it was.
  Value decode(PyObject* wire, PyObject* hint);

 private:
  /// What a tensor has become, and by which function.
  struct Imported {
    Ref importer;
    Ref array;
  };

  Value read_other(PyObject* wire, PyObject* hint, int depth) override;
  Value read_tensor(PyObject* wire, size_t index, PyObject* hint);

  const PlainRules& rules_;
  std::optional<Call> call_;
  std::vector<std::optional<Imported>> imported_;
  /// The importer for the latest tensor that named no library, and that tensor's hint.
  std::optional<std::pair<Ref, Ref>> latest_;
};

/// Writes the values of one message, and gathers their tensors.
class PlainEncoder final : ValueEncoder {
 public:
  PlainEncoder(const PlainRules& rules, Packer& out) : ValueEncoder(out), rules_(rules) {}

  /// Writes a result or one argument of a callback. Returns false to decline, and the body must then be discarded.
  bool encode(PyObject* value);

  /// A list for `pack_head`, unless there are no tensors.
  std::optional<Ref> tensors;

 private:
  bool write_other(PyObject* value, int depth) override;
  const RecordLayout* layout_of(PyTypeObject*) override { return nullptr; }

  const PlainRules& rules_;
  /// The position of each array's tensor. The arrays are kept, or an address could pass to another.
  std::unordered_map<PyObject*, Py_ssize_t> positions_;
  std::vector<Ref> arrays_;
  /// The class of the latest array, and what `exporter_for` gave for it.
  PyTypeObject* latest_class_ = nullptr;
  std::optional<Ref> exporter_;
};

}  // namespace tensorspan::python
