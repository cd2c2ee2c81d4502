// The loop of _bridge/express.py, which says what it is for.

#include "python/ring.h"

namespace tensorspan::python {
namespace {

// From protocol/README.md.
constexpr long kCall = 1;
constexpr long kResult = 2;
constexpr long kHandleTag = 9;
enum Field { kKind, kId, kReferences, kWithin, kTarget, kArgs, kKwargs, kLibrary, kForm, kMayCancel };

struct Names {
  PyObject* armed = PyUnicode_InternFromString("armed");
  PyObject* call_cancellable = PyUnicode_InternFromString("call_cancellable");
  PyObject* cancels_read = PyUnicode_InternFromString("cancels_read");
  PyObject* is_stopping = PyUnicode_InternFromString("is_stopping");
  PyObject* module_count = PyUnicode_InternFromString("module_count");
  PyObject* after_imports = PyUnicode_InternFromString("after_imports");
  PyObject* decode_args = PyUnicode_InternFromString("decode_args");
  PyObject* find = PyUnicode_InternFromString("find");
};

bool is_list(PyObject* object, Py_ssize_t size) { return PyList_CheckExact(object) && PyList_Size(object) == size; }

/// Whether `object` is an integer of 64 bits, and if so which.
std::optional<long> small_integer(PyObject* object) {
  int overflow = 0;
  const long value = PyLong_CheckExact(object) ? PyLong_AsLongAndOverflow(object, &overflow) : (overflow = 1);
  return overflow == 0 ? std::optional(value) : std::nullopt;
}

/// Takes the exception that is set.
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

class Lane {
 public:
  Lane(PyObject* self, Arguments arguments)
      : channel_(*RingBox::of(self)),
        session_(arguments[0]),
        interrupts_(arguments[1]),
        cancelled_(arguments[2]),
        objects_(arguments[3]),
        status_bytes_(arguments[4]),
        unpack_(arguments[5]),
        pack_(arguments[6]) {
    if (status_bytes_.span().size() != 3 * sizeof(double) || !PySet_Check(cancelled_) || !PyDict_Check(objects_)) {
      fail(Code::InvalidArgument, "Expected the session's status, cancelled calls and objects.");
    }
    status_ = reinterpret_cast<volatile double*>(const_cast<std::byte*>(status_bytes_.span().data()));
  }

  Ref serve() {
    while (PyErr_CheckSignals() == 0) {
      if (to_bool(Ref(PyObject_GetAttr(interrupts_, names().is_stopping)).get())) return none();
      const auto frame = channel_.receive(-1);
      if (!frame) continue;
      if (std::optional<Ref> rest = serve_one(channel_.link().unpack(*frame))) return std::move(*rest);
    }
    throw Raised{};
  }

 private:
  static const Names& names() {
    static const Names interned;
    return interned;
  }

  static int64_t read(PyObject* object, PyObject* name) {
    return to_integer(Ref(PyObject_GetAttr(object, name)).get());
  }

  /// Returns what is left for the session to do, if anything.
  std::optional<Ref> serve_one(Link::Received received) {
    PyObject* decoded = PyObject_CallFunctionObjArgs(unpack_, from_bytes(received.body).get(), nullptr);
    if (decoded == nullptr && !PyErr_ExceptionMatches(PyExc_Exception)) throw Raised{};
    PyErr_Clear();
    const Ref message = decoded != nullptr ? Ref(decoded) : none();
    PyObject* owner = nullptr;
    if (received.refusal || !is_plain(message.get(), owner)) {
      return Ref(PyTuple_Pack(3, to_frame(std::move(received)).get(), Py_None, Py_None));
    }

    PyObject* const id = PyList_GetItem(message.get(), kId);
    std::optional<Ref> result;
    std::optional<Ref> error;
    try {
      mark_running(id);
      result.emplace(call(message.get(), owner, received.tensors));
    } catch (const Raised&) {
      error.emplace(take_error());
    }
    received.tensors.clear();
    mark_running(Ref(PyLong_FromLong(0)).get());

    if (result && !fork_detector_.inherited() && is_as_is(result->get()) && PySet_Size(cancelled_) == 0 &&
        !may_have_queued_work()) {
      reply(id, result->get());
      return std::nullopt;
    }
    const Ref outcome(PyList_New(0));
    if (result && PyList_Append(outcome.get(), result->get()) != 0) throw Raised{};
    return Ref(PyTuple_Pack(3, message.get(), outcome.get(), error ? error->get() : Py_None));
  }

  /// A positional call of a named function, or of an attribute of the handle that `owner` is set to.
  bool is_plain(PyObject* message, PyObject*& owner) const {
    if (!is_list(message, kMayCancel) && !is_list(message, kMayCancel + 1)) return false;
    const auto field = [&](Field index) { return PyList_GetItem(message, index); };
    if (small_integer(field(kKind)) != kCall || small_integer(field(kId)) <= 0 || small_integer(field(kWithin)) != 0 ||
        !PyList_CheckExact(field(kArgs)) || field(kKwargs) != Py_None || field(kForm) != Py_None) {
      return false;
    }
    // A cancel that is on its way must be waited for, in case it is for this call.
    if (status_[1] > 0 && status_[1] > static_cast<double>(read(interrupts_, names().cancels_read))) return false;
    PyObject* const target = field(kTarget);
    if (PyUnicode_CheckExact(target)) return field(kReferences) == Py_None;
    if (!is_list(target, 3) || small_integer(PyList_GetItem(target, 0)) != kHandleTag ||
        small_integer(PyList_GetItem(target, 1)) != 0 || !PyUnicode_CheckExact(PyList_GetItem(target, 2)) ||
        !is_list(field(kReferences), 1) || !small_integer(PyList_GetItem(field(kReferences), 0))) {
      return false;
    }
    owner = PyDict_GetItem(objects_, PyList_GetItem(field(kReferences), 0));
    // An iterator's steps run in modes of its own.
    return owner != nullptr && !PyIter_Check(owner);
  }

  /// As `Interrupts.note_turn` and `run` do. A forked child's writes to the status would pass for its parent's.
  void mark_running(PyObject* id) {
    if (!fork_detector_.inherited()) {
      const auto call = static_cast<double>(to_integer(id));
      if (call > status_[2]) status_[2] = call;
      status_[0] = call;
    }
    if (PyObject_SetAttr(interrupts_, names().armed, id) != 0) throw Raised{};
  }

  Ref call(PyObject* message, PyObject* owner, std::vector<Tensor>& tensors) {
    const auto session = [&](PyObject* method, auto*... arguments) {
      return Ref(PyObject_CallMethodObjArgs(session_, method, arguments..., nullptr));
    };
    // This raises `Cancelled` for a call that is.
    if (PySet_Size(cancelled_) > 0) session(names().after_imports, message);
    PyObject* const target = PyList_GetItem(message, kTarget);
    const Ref function =
        owner == nullptr ? session(names().find, target) : Ref(PyObject_GetAttr(owner, PyList_GetItem(target, 2)));
    const Ref args = PyList_Size(PyList_GetItem(message, kArgs)) == 0
                         ? Ref(PyTuple_New(0))
                         : session(names().decode_args, message, function.get(), wrap_all(tensors).get());
    if (PyDict_Size(modules_) != read(session_, names().module_count)) session(names().after_imports, message);
    if (PyList_Size(message) > kMayCancel) {
      return session(names().call_cancellable, PyList_GetItem(message, kId), function.get(), args.get());
    }
    return Ref(PyObject_Call(function.get(), args.get(), nullptr));
  }

  static bool is_as_is(PyObject* value) {
    return value == Py_None || PyBool_Check(value) || PyFloat_CheckExact(value) || small_integer(value).has_value();
  }

  void reply(PyObject* id, PyObject* value) {
    const Ref message(PyTuple_Pack(4, Ref(PyLong_FromLong(kResult)).get(), id, Py_None, value));
    const Ref packed(PyObject_CallFunctionObjArgs(pack_, message.get(), nullptr));
    const Bytes body(packed.get());
    channel_.link().pack({}, body.span().size(), head_);
    channel_.send(head_, body.span());
  }

  RingChannel& channel_;
  PyObject* session_;
  PyObject* interrupts_;
  PyObject* cancelled_;
  PyObject* objects_;
  Bytes status_bytes_;
  PyObject* unpack_;
  PyObject* pack_;
  PyObject* modules_ = PyImport_GetModuleDict();
  volatile double* status_ = nullptr;
  std::vector<std::byte> head_;
  ForkDetector fork_detector_;
};

}  // namespace

Ref serve_express(PyObject* self, Arguments arguments) { return Lane(self, arguments).serve(); }

}  // namespace tensorspan::python
