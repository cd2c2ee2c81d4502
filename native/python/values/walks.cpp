// Lets `Walk` and `MessageDecoder` hand their plain data to the native walks, which hand every other part back.

#include <map>

#include "python/values/decoder.h"
#include "python/values/encoder.h"

namespace tensorspan::python {
namespace {

class EncoderForWalk final : public ValueEncoder {
 public:
  EncoderForWalk(Packer& out, PyObject* pack_part, PyObject* find_layout)
      : ValueEncoder(out), pack_part_(pack_part), find_layout_(find_layout) {}

 private:
  struct KnownClass {
    Ref type;
    Ref answer;
    std::optional<RecordLayout> layout;
  };

  bool write_other(PyObject* value, int depth) override {
    const Ref packed =
        call_python(pack_part_, value, Ref(PyLong_FromLong(depth)).get(), is_in_record() ? Py_True : Py_False);
    out_.packed(Bytes(packed.get()).span());
    return true;
  }

  const RecordLayout* layout_of(PyTypeObject* type) override {
    auto known = classes_.find(type);
    if (known == classes_.end()) {
      auto* const object = reinterpret_cast<PyObject*>(type);
      KnownClass found{share(object), call_python(find_layout_, object), std::nullopt};
      if (found.answer.get() != Py_None) {
        PyObject* names = nullptr;
        int has_slots = 0;
        long long class_index = 0;
        PyObject* pack_state = nullptr;
        if (!PyArg_ParseTuple(found.answer.get(), "O!pLO", &PyTuple_Type, &names, &has_slots, &class_index,
                              &pack_state)) {
          throw Raised{};
        }
        found.layout = {names, has_slots != 0, class_index, pack_state};
      }
      known = classes_.emplace(type, std::move(found)).first;
    }
    return known->second.layout ? &*known->second.layout : nullptr;
  }

  PyObject* pack_part_;
  PyObject* find_layout_;
  std::map<PyTypeObject*, KnownClass> classes_;
};

class DecoderForMessage final : public ValueDecoder {
 public:
  DecoderForMessage(PyObject* no_hint, PyObject* decoder) : ValueDecoder(no_hint), decoder_(decoder) {}

 private:
  Value read_other(PyObject* wire, PyObject* hint, int depth) override {
    static PyObject* const name = intern("_value");
    return Ref(PyObject_CallMethodObjArgs(decoder_, name, wire, hint, Ref(PyLong_FromLong(depth)).get(), nullptr));
  }

  PyObject* record_class(PyObject* class_index, PyObject* hint) override {
    const std::pair<long, PyObject*> key(small_integer(class_index).value_or(-1), hint);
    auto known = classes_.find(key);
    if (known == classes_.end()) {
      Ref answer(PyObject_CallMethod(decoder_, "_plain_record", "lO", key.first, hint));
      known = classes_.emplace(key, std::pair(std::move(answer), share(hint))).first;
    }
    return known->second.first.get() == Py_None ? nullptr : known->second.first.get();
  }

  void note_record(PyObject* record) override {
    if (!originals_) originals_.emplace(PyObject_GetAttrString(decoder_, "_originals"));
    if (PyDict_SetItem(originals_->get(), Ref(PyLong_FromVoidPtr(record)).get(), record) != 0) throw Raised{};
  }

  void note_failure(PyObject* wire, Py_ssize_t position, PyObject* hint) override {
    PyObject* type = nullptr;
    PyObject* error = nullptr;
    PyObject* traceback = nullptr;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    Py_XDECREF(PyObject_CallMethod(decoder_, "_add_step", "OOnO", error, wire, position, hint));
    PyErr_Restore(type, error, traceback);
  }

  PyObject* decoder_;
  /// Each entry has Python's answer, and keeps the hint of its key alive.
  std::map<std::pair<long, PyObject*>, std::pair<Ref, Ref>> classes_;
  std::optional<Ref> originals_;
};

Ref pack_plain(PyObject*, Arguments arguments) {
  Packer out;
  EncoderForWalk encoder(out, arguments[4], arguments[5]);
  const int64_t items = encoder.items_left = to_integer(arguments[2]);
  const int64_t bytes = encoder.bytes_left = to_integer(arguments[3]);
  const auto outcome = encoder.write_plain(arguments[0], static_cast<int>(to_integer(arguments[1])));
  if (outcome != ValueEncoder::Outcome::Written) return from_bool(outcome == ValueEncoder::Outcome::GaveUp);
  return Ref(Py_BuildValue("OLL", from_bytes(out.bytes()).get(), static_cast<long long>(items - encoder.items_left),
                           static_cast<long long>(bytes - encoder.bytes_left)));
}

Ref decode_plain(PyObject*, Arguments arguments) {
  DecoderForMessage decoder(arguments[3], arguments[4]);
  ValueDecoder::Value value =
      decoder.read_plain(arguments[0], arguments[1], static_cast<int>(to_integer(arguments[2])));
  return value ? std::move(*value) : none();
}

PyMethodDef walk_functions[] = {method<pack_plain, 6>("pack_plain"), method<decode_plain, 5>("decode_plain"), {}};

}  // namespace

void define_walks(PyObject* module) { add_functions(module, walk_functions); }

}  // namespace tensorspan::python
