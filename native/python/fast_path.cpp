// The loop of the fast path. _bridge/fast_path.py says what it is for, and `Connection.serve_calls` in _native.pyi
// gives the types of the Python functions that it is handed.

#include "core/base/protocol.h"
#include "core/os/wait.h"
#include "python/connection.h"
#include "python/frames.h"

namespace tensorspan::python {
namespace {

using protocol::CallField;
using protocol::MessageField;

/// The value of `object`, if it is an integer of 64 bits.
std::optional<long> small_integer(PyObject* object) {
  int overflow = 0;
  const long value = PyLong_CheckExact(object) ? PyLong_AsLongAndOverflow(object, &overflow) : (overflow = 1);
  return overflow == 0 ? std::optional(value) : std::nullopt;
}

/// Clears the exception that is set, and returns it.
Ref take_error() {
  PyObject* type = nullptr;
  PyObject* error = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  if (traceback != nullptr) PyException_SetTraceback(error, traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return Ref(error);
}

template <typename... Objects>
Ref call_python(PyObject* function, Objects*... arguments) {
  return Ref(PyObject_CallFunctionObjArgs(function, arguments..., nullptr));
}

class FastPath {
 public:
  FastPath(PyObject* self, Arguments arguments)
      : channel_(ConnectionBox::of(self)),
        status_(channel_.get().status()),
        cancels_read_(static_cast<uint64_t>(to_integer(arguments[0]))),
        handles_(arguments[1]),
        cancelled_(arguments[2]),
        plain_types_(arguments[3]),
        unpack_(arguments[4]),
        pack_(arguments[5]),
        invoke_(arguments[6]),
        route_(arguments[7]) {
    if (!PyDict_Check(handles_) || !PySet_Check(cancelled_) || !PyTuple_Check(plain_types_)) {
      fail(Code::InvalidArgument, "Expected the session's handles, cancelled calls and plain types.");
    }
  }

  Ref serve() {
    while (PyErr_CheckSignals() == 0) {
      const auto frame = channel_.receive(os::kForever);
      // A signal has ended the wait, and its sender may want the worker to stop.
      if (!frame) return none();
      if (std::optional<Ref> reason_to_return = serve_frame(channel_.get().link().unpack(*frame))) {
        return std::move(*reason_to_return);
      }
    }
    throw Raised{};
  }

 private:
  /// Returns nothing when the frame was a call and has been answered. Otherwise returns the result of `serve`.
  std::optional<Ref> serve_frame(Link::Received received) {
    const Ref message = unpack(received);
    const bool may_serve = !received.refusal && status_.cancels_sent() <= cancels_read_;
    const long id = may_serve ? id_of_queued_call(message.get()) : 0;
    std::optional<Ref> objects = id > 0 ? find_handles(message.get()) : std::nullopt;
    if (!objects) {
      call_python(route_, to_frame(std::move(received)).get());
      return none();
    }

    const auto call = static_cast<uint64_t>(id);
    if (call > status_.last_started()) status_.set_last_started(call);
    status_.set_running(call);
    PyObject* const returned = invoke(message.get(), wrap_all(received.tensors).get(), objects->get());
    status_.set_running(0);
    PyObject* const call_id = PyList_GetItem(message.get(), MessageField::kId);
    PyObject* const form = PyList_GetItem(message.get(), CallField::kForm);
    if (returned == nullptr) {
      const Ref error = take_error();
      return Ref(PyTuple_Pack(4, call_id, form, Py_None, error.get()));
    }
    const Ref result(returned);
    objects.reset();
    received.tensors.clear();
    if (form != Py_None || !may_send_as_it_is(result.get())) {
      return Ref(PyTuple_Pack(4, call_id, form, result.get(), Py_None));
    }
    send_result(call_id, result.get());
    return std::nullopt;
  }

  /// Returns None for a body that cannot be read, which the ordinary path then refuses.
  Ref unpack(const Link::Received& received) const {
    PyObject* const message = PyObject_CallFunctionObjArgs(unpack_, from_bytes(received.body).get(), nullptr);
    if (message != nullptr || !PyErr_ExceptionMatches(PyExc_Exception)) return Ref(message);
    PyErr_Clear();
    return none();
  }

  /// Returns 0 unless `message` is a whole CALL that no callback is making.
  static long id_of_queued_call(PyObject* message) {
    if (!PyList_CheckExact(message) || PyList_Size(message) <= CallField::kForm) return 0;
    const auto integer = [&](Py_ssize_t position) { return small_integer(PyList_GetItem(message, position)); };
    const bool is_queued = integer(MessageField::kKind) == protocol::Kind::kCall && integer(CallField::kWithin) == 0;
    return is_queued ? integer(MessageField::kId).value_or(0) : 0;
  }

  /// Returns a tuple of the objects that the message refers to, or nothing unless they are all the worker's own.
  std::optional<Ref> find_handles(PyObject* message) const {
    PyObject* const references = PyList_GetItem(message, MessageField::kReferences);
    if (references == Py_None) return Ref(PyTuple_New(0));
    if (!PyList_CheckExact(references)) return std::nullopt;
    const Py_ssize_t count = PyList_Size(references);
    Ref objects(PyTuple_New(count));
    for (Py_ssize_t index = 0; index < count; ++index) {
      PyObject* const reference = PyList_GetItem(references, index);
      PyObject* const object = PyLong_CheckExact(reference) ? PyDict_GetItem(handles_, reference) : nullptr;
      if (object == nullptr) return std::nullopt;
      PyTuple_SetItem(objects.get(), index, Py_NewRef(object));
    }
    return objects;
  }

  /// The name in a target that is an attribute of the message's first handle, or null for any other target.
  static PyObject* attribute_name(PyObject* target) {
    if (!PyList_CheckExact(target) || PyList_Size(target) != 3) return nullptr;
    const bool is_first_handle = small_integer(PyList_GetItem(target, 0)) == protocol::Tag::kHandle &&
                                 small_integer(PyList_GetItem(target, 1)) == 0;
    PyObject* const name = PyList_GetItem(target, 2);
    return is_first_handle && PyUnicode_CheckExact(name) ? name : nullptr;
  }

  /// Returns a new reference, or null with an exception set.
  PyObject* invoke(PyObject* message, PyObject* tensors, PyObject* objects) {
    const auto field = [&](Py_ssize_t position) { return PyList_GetItem(message, position); };
    PyObject* const may_cancel = PyList_Size(message) > CallField::kMayCancel ? Py_True : Py_False;
    const Py_ssize_t module_count = PyDict_Size(modules_);
    const bool has_imported = std::exchange(module_count_, module_count) != module_count;
    const bool has_arguments = !PyList_CheckExact(field(CallField::kArgs)) ||
                               PyList_Size(field(CallField::kArgs)) > 0 || field(CallField::kKwargs) != Py_None;
    // `Invoker` has nothing to add to a method call that has no arguments to decode, no modes to save or swap in, and
    // no import to follow up. Such a call is made directly, since Python's share of so short a call is large.
    if (!has_arguments && !has_imported && may_cancel == Py_False && PyTuple_Size(objects) == 1) {
      PyObject* const owner = PyTuple_GetItem(objects, 0);
      PyObject* const name = attribute_name(field(CallField::kTarget));
      if (name != nullptr && !PyIter_Check(owner)) return PyObject_CallMethodObjArgs(owner, name, nullptr);
    }
    return PyObject_CallFunctionObjArgs(invoke_, field(MessageField::kId), field(CallField::kWithin),
                                        field(CallField::kTarget), field(CallField::kArgs), field(CallField::kKwargs),
                                        field(CallField::kArrays), may_cancel, tensors, objects, nullptr);
  }

  /// Whether the answer takes no more than packing `result`.
  bool may_send_as_it_is(PyObject* result) const {
    bool is_plain = small_integer(result).has_value();
    for (Py_ssize_t index = PyTuple_Size(plain_types_); !is_plain && index-- > 0;) {
      is_plain = PyTuple_GetItem(plain_types_, index) == reinterpret_cast<PyObject*>(Py_TYPE(result));
    }
    return is_plain && PySet_Size(cancelled_) == 0 && !fork_detector_.inherited() && !may_have_queued_work();
  }

  void send_result(PyObject* call_id, PyObject* result) {
    const Ref kind(PyLong_FromLong(protocol::Kind::kResult));
    const Ref packed = call_python(pack_, Ref(PyTuple_Pack(4, kind.get(), call_id, Py_None, result)).get());
    const Bytes body(packed.get());
    channel_.get().link().pack({}, body.span().size(), head_);
    channel_.send(head_, body.span());
  }

  OwnedConnection& channel_;
  Status& status_;
  uint64_t cancels_read_;
  PyObject* handles_;
  PyObject* cancelled_;
  PyObject* plain_types_;
  PyObject* unpack_;
  PyObject* pack_;
  PyObject* invoke_;
  PyObject* route_;
  std::vector<std::byte> head_;
  PyObject* modules_ = PyImport_GetModuleDict();
  /// The size of `sys.modules` before the previous call.
  Py_ssize_t module_count_ = 0;
  ForkDetector fork_detector_;
};

}  // namespace

Ref serve_calls(PyObject* self, Arguments arguments) { return FastPath(self, arguments).serve(); }

}  // namespace tensorspan::python
