#include "python/fast_path/loop.h"

#include <chrono>

#include "core/base/protocol.h"
#include "core/os/wait.h"
#include "python/frames.h"

namespace tensorspan::python {
namespace {

using protocol::CallField;
using protocol::MessageField;
using Clock = std::chrono::steady_clock;

/// For how long calls may keep an event loop from its timers and sockets. asyncio's timers are no finer than 1 ms.
constexpr std::chrono::microseconds kEventLoopInterval{250};
/// A wait this short only spins, and so leaves sleeping to the event loop.
constexpr double kSpinOnly = 1e-6;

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

/// Returns 0 unless `message` is a whole CALL that no callback is making.
int64_t id_of_queued_call(const Message& message) {
  const bool is_queued = message.has(CallField::kForm) &&
                         message.integer(MessageField::kKind) == protocol::Kind::kCall &&
                         message.integer(CallField::kWithin) == 0;
  return is_queued ? message.integer(MessageField::kId).value_or(0) : 0;
}

bool has_items(PyObject* queue) { return PyObject_Size(queue) != 0; }

}  // namespace

CallLoop::CallLoop(PyObject* parts)
    : messages_(parts),
      caller_(parts),
      status_(messages_.channel().get().status()),
      cancelled_(attribute(parts, "cancelled")),
      runner_(attribute(parts, "runner")),
      router_(attribute(parts, "router")),
      requests_(attribute(router_.get(), "requests")),
      acquire_reading_(attribute(attribute(router_.get(), "reading").get(), "acquire")),
      release_reading_(attribute(attribute(router_.get(), "reading").get(), "release")) {}

Ref CallLoop::serve(uint64_t cancels_read, PyObject* ready) {
  const bool has_event_loop = ready != Py_None;
  const Clock::time_point next_turn = has_event_loop ? Clock::now() + kEventLoopInterval : Clock::time_point();
  while (PyErr_CheckSignals() == 0) {
    if (messages_.owes_releases()) return from_bool(true);
    caller_.modes().read_ahead();
    if (call_python(acquire_reading_.get(), Py_False).get() != Py_True) return from_bool(false);
    // While a call ran, a thread that waited for a callback may have read the next ones.
    bool has_routed = has_items(requests_.get());
    std::optional<Arrival> call = [&]() -> std::optional<Arrival> {
      try {
        return has_routed ? std::nullopt : read(has_event_loop, cancels_read, has_routed);
      } catch (const Raised&) {
        const Ref error = take_error();
        stop_reading();
        PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(error.get())), error.get());
        throw;
      } catch (const std::exception&) {
        stop_reading();
        throw;
      }
    }();
    stop_reading();
    // Without an event loop only a signal, or a frame that is not yet whole, ends the wait with nothing.
    if (!call) return from_bool(has_routed || !has_event_loop);
    if (std::optional<Ref> unanswered = answer(std::move(*call))) return std::move(*unanswered);
    if (has_event_loop && (has_items(ready) || Clock::now() >= next_turn)) return from_bool(true);
    // A call that a callback has made may have started the event loop.
    static PyObject* const event_loop = intern("event_loop");
    if (!has_event_loop && attribute(runner_.get(), event_loop).get() != Py_None) return from_bool(true);
  }
  throw Raised{};
}

std::optional<CallLoop::Arrival> CallLoop::read(bool has_event_loop, uint64_t cancels_read, bool& has_routed) {
  const auto frame = messages_.channel().receive(has_event_loop ? kSpinOnly : os::kForever);
  if (!frame) return std::nullopt;
  Link::Received received = messages_.channel().get().link().unpack(*frame);
  Message message = messages_.unpack(received);
  // Another thread may have put a call back in the queue during the wait.
  const bool may_start = status_.cancels_sent() <= cancels_read && !has_items(requests_.get());
  const int64_t id = may_start ? id_of_queued_call(message) : 0;
  std::optional<Ref> handles = id > 0 ? caller_.find_handles(message) : std::nullopt;
  // A call that was sent ahead may have to wait for a coroutine, or have been recalled.
  if (handles && (!message.has(CallField::kFollows) || (!has_event_loop && status_.claim(static_cast<uint64_t>(id))))) {
    return Arrival{id, std::move(message), wrap_all(received.tensors), std::move(*handles)};
  }
  has_routed = true;
  messages_.route(std::move(received));
  return std::nullopt;
}

void CallLoop::stop_reading() {
  static PyObject* const idle_waiters = intern("idle_waiters");
  static PyObject* const wake_waiters = intern("wake_waiters");
  const Ref released(PyObject_CallNoArgs(release_reading_.get()));
  if (to_bool(attribute(router_.get(), idle_waiters).get())) call_python(attribute(router_.get(), wake_waiters).get());
}

std::optional<Ref> CallLoop::answer(Arrival call) {
  const auto id = static_cast<uint64_t>(call.id);
  if (id > status_.last_started()) status_.set_last_started(id);
  status_.set_running(id);
  // The arguments are dropped before the answer is packed, which gives their memory back with it.
  PyObject* const returned = guarded([&] {
    const Ref tensors = std::move(call.tensors);
    const Ref handles = std::move(call.handles);
    return caller_.call(call.message, tensors.get(), handles.get());
  });
  status_.set_running(0);

  PyObject* const call_id = call.message[MessageField::kId];
  PyObject* const form = call.message[CallField::kForm];
  if (returned == nullptr) {
    const Ref error = take_error();
    return Ref(PyTuple_Pack(4, call_id, form, Py_None, error.get()));
  }
  std::optional<Ref> result(returned);
  const bool may_answer = form == Py_None && PySet_Size(cancelled_.get()) == 0 && messages_.may_send();
  PyObject* const was_sent = guarded([&] { return from_bool(may_answer && send_result(call.id, result)); });
  if (was_sent == nullptr) return Ref(PyTuple_Pack(4, call_id, form, Py_None, take_error().get()));
  if (Ref(was_sent).get() == Py_True) return std::nullopt;
  return Ref(PyTuple_Pack(4, call_id, form, returned, Py_None));
}

bool CallLoop::send_result(int64_t call, std::optional<Ref>& result) {
  Packer body;
  Messages::start(body, protocol::Kind::kResult, call, protocol::ResultField::kValue + 1);
  std::optional<PlainEncoder> encoder(std::in_place, messages_.rules(), body);
  if (!encoder->encode(result->get())) return false;
  // An array is handed over with no copy only if nothing else refers to it.
  const std::optional<Ref> tensors = std::move(encoder->tensors);
  encoder.reset();
  if (tensors) result.reset();
  messages_.send(body, tensors);
  return true;
}

}  // namespace tensorspan::python
