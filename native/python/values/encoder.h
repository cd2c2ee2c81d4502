#pragma once

#include "core/base/protocol.h"
#include "python/objects.h"
#include "python/values/packer.h"

namespace tensorspan::python {

/// How the instances of a record's class are read, where each field is simply an attribute.
struct RecordLayout {
  /// A tuple of the fields' names.
  PyObject* names;
  /// Whether slots hold the fields. Otherwise `__dict__` does.
  bool has_slots;
  int64_t class_index;
  /// None, or a function of an instance and its depth that packs its hidden state, or gives None if it is not plain.
  PyObject* pack_state;
};

/// Writes plain data as `_values/walk.py` would, many times faster: scalars, lists, tuples, dicts whose keys are text
/// or integers, and records with no other attributes. A subclass writes the rest.
class ValueEncoder {
 public:
  enum class Outcome {
    Written,
    /// The value itself is no plain data, and nothing has been written.
    NotPlain,
    /// The value has a cycle, is past a limit, or has a part that the subclass refused. What was written is of no use.
    GaveUp,
  };

  explicit ValueEncoder(Packer& out) : out_(out) {}

  Outcome write_plain(PyObject* value, int depth);

  /// Writes a value of any kind. Returns false to give up.
  bool write(PyObject* value, int depth);

  /// How many more values, and bytes of text and binaries, the message has room for.
  int64_t items_left = protocol::kMaxValues;
  int64_t bytes_left = protocol::kMaxFrameBytes;

 protected:
  ~ValueEncoder() = default;

  /// Writes a part that is no plain data, or returns false to give up.
  virtual bool write_other(PyObject* value, int depth) = 0;

  /// Gives null for a class that is no such record. The layout must last as long as this object.
  virtual const RecordLayout* layout_of(PyTypeObject* type) = 0;

  /// Sees each container of many values once it has been written, and returns false to give up.
  virtual bool note_large_part(PyObject* /*container*/, int64_t /*values*/) { return true; }

  bool is_in_record() const { return open_records_ > 0; }

  Packer& out_;

 private:
  template <typename Contents>
  Outcome enter(PyObject* container, int depth, int64_t items, Contents contents);

  Outcome write_list(PyObject* list, int depth);
  Outcome write_tuple(PyObject* tuple, int depth);
  Outcome write_dict(PyObject* dict, int depth);
  Outcome write_record(PyObject* record, const RecordLayout& layout, int depth);
  bool write_floats(PyObject* list, Py_ssize_t count);
  bool write_texts(PyObject* list, Py_ssize_t count);
  bool write_rows(PyObject* list, Py_ssize_t count, std::span<const Ref> keys, int depth);

  /// The containers around the value that is being written.
  PyObject* open_[protocol::kMaxDepth];
  int open_count_ = 0;
  int open_records_ = 0;
};

}  // namespace tensorspan::python
