// Lets `Walk` and `MessageDecoder` hand their plain data to the native walks, which hand every other part back.

#include <map>

#include "python/values/decoder.h"
#include "python/values/encoder.h"

namespace tensorspan::python {
namespace {

class EncoderForWalk final : public ValueEncoder {
 public:
  EncoderForWalk(Packer& out, PyObject* walk) : ValueEncoder(out), walk_(walk) { read_room(); }

  /// The walk's own limits are the ones that count whenever Python runs.
  void write_room() const {
    if (PyObject_SetAttr(walk_, names().items_left, Ref(PyLong_FromLongLong(items_left)).get()) != 0 ||
        PyObject_SetAttr(walk_, names().bytes_left, Ref(PyLong_FromLongLong(bytes_left)).get()) != 0) {
      throw Raised{};
    }
  }

 private:
  struct Names {
    PyObject* items_left = intern("_items_left");
    PyObject* bytes_left = intern("_bytes_left");
    PyObject* pack_part = intern("_pack_part");
    PyObject* layout = intern("_layout");
    PyObject* note_large_part = intern("_note_large_part");
  };

  struct KnownClass {
    Ref type;
    Ref answer;
    std::optional<RecordLayout> layout;
  };

  static const Names& names() {
    static const Names names;
    return names;
  }

  void read_room() {
    items_left = to_integer(attribute(walk_, names().items_left).get());
    bytes_left = to_integer(attribute(walk_, names().bytes_left).get());
  }

  Ref ask(PyObject* method, PyObject* value, int64_t number) const {
    PyObject* const in_record = is_in_record() ? Py_True : Py_False;
    return Ref(
        PyObject_CallMethodObjArgs(walk_, method, value, Ref(PyLong_FromLongLong(number)).get(), in_record, nullptr));
  }

  bool write_other(PyObject* value, int depth) override {
    write_room();
    out_.packed(Bytes(ask(names().pack_part, value, depth).get()).span());
    read_room();
    return true;
  }

  bool note_large_part(PyObject* container, int64_t values) override {
    return ask(names().note_large_part, container, values).get() == Py_True;
  }

  const RecordLayout* layout_of(PyTypeObject* type) override {
    auto known = classes_.find(type);
    if (known == classes_.end()) {
      auto* const object = reinterpret_cast<PyObject*>(type);
      KnownClass found{share(object), Ref(PyObject_CallMethodObjArgs(walk_, names().layout, object, nullptr)),
                       std::nullopt};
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

  PyObject* walk_;
  std::map<PyTypeObject*, KnownClass> classes_;
};

class DecoderForMessage final : public ValueDecoder {
 public:
  DecoderForMessage(PyObject* no_hint, PyObject* decoder) : ValueDecoder(no_hint), decoder_(decoder) {}

 private:
  Value read_other(PyObject* wire, PyObject* hint, int depth) override {
    static PyObject* const name = intern("_value");
    return paused_collection_.outside([&] {
      return Ref(PyObject_CallMethodObjArgs(decoder_, name, wire, hint, Ref(PyLong_FromLong(depth)).get(), nullptr));
    });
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
  EncoderForWalk encoder(out, arguments[2]);
  const auto outcome = encoder.write_plain(arguments[0], static_cast<int>(to_integer(arguments[1])));
  if (outcome != ValueEncoder::Outcome::Written) return from_bool(outcome == ValueEncoder::Outcome::GaveUp);
  encoder.write_room();
  return from_bytes(out.bytes());
}

Ref decode_plain(PyObject*, Arguments arguments) {
  DecoderForMessage decoder(arguments[3], arguments[4]);
  ValueDecoder::Value value =
      decoder.read_plain(arguments[0], arguments[1], static_cast<int>(to_integer(arguments[2])));
  return value ? std::move(*value) : none();
}

PyMethodDef walk_functions[] = {method<pack_plain, 3>("pack_plain"), method<decode_plain, 5>("decode_plain"), {}};

}  // namespace

void define_walks(PyObject* module) { add_functions(module, walk_functions); }

}  // namespace tensorspan::python
