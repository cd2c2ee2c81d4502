#include "python/connection.h"

#include <thread>

#include "core/connection/service_stop.h"
#include "core/os/wait.h"
#include "python/frames.h"
#include "python/watchdog.h"

namespace tensorspan::python {
namespace {

WorkerConnection& connection_of(PyObject* self) { return ConnectionBox::of(self).get(); }

template <bool kWaitsForRoom>
Ref send(PyObject* self, Arguments arguments) {
  const Bytes body(arguments[1]);
  // Packing drops arrays, whose finalizers may send too, so the buffer cannot be a shared one.
  std::vector<std::byte> head;
  head.reserve(256);
  pack_head(connection_of(self).link(), arguments[0], body.span(), head);
  if constexpr (!kWaitsForRoom) return from_bool(connection_of(self).post(head, body.span()));
  ConnectionBox::of(self).send(head, body.span());
  return none();
}

Ref flush(PyObject* self, Arguments arguments) {
  WorkerConnection& connection = connection_of(self);
  const double seconds = to_seconds(arguments[0]);
  bool is_sent = false;
  without_gil([&] { is_sent = connection.flush(seconds); });
  return from_bool(is_sent);
}

Ref receive(PyObject* self, Arguments arguments) {
  const auto frame = ConnectionBox::of(self).receive(to_seconds(arguments[0]));
  return frame ? to_frame(connection_of(self).link().unpack(*frame)) : none();
}

Ref arm(PyObject* self, Arguments) { return from_bool(connection_of(self).arm()); }

Ref fileno(PyObject* self, Arguments) {
  return Ref(PyLong_FromLong(connection_of(self).own_wake_signal().waiting_end()));
}

Ref pack(PyObject* self, Arguments arguments) {
  const Bytes body(arguments[1]);
  std::vector<std::byte> head;
  pack_head(connection_of(self).link(), arguments[0], body.span(), head);
  return from_bytes(head, body.span());
}

Ref unpack(PyObject* self, Arguments arguments) {
  const Bytes frame(arguments[0]);
  return to_frame(connection_of(self).link().unpack(frame.span()));
}

/// A spawned worker's link, which is never destroyed, and the process that has it.
Link* lingering = nullptr;
os::ProcessId lingering_process = 0;

/// Runs once the interpreter has ended, and before the driver does.
void wait_for_borrowers() {
  if (lingering_process != os::process_id() || !lingering->lends_exported_memory()) return;
  std::fflush(nullptr);
  lingering->announce_lingering();
  while (lingering->lends_exported_memory() && !watchdog_has_fired()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

Ref linger(PyObject* self, Arguments) {
  lingering = &connection_of(self).link();
  lingering_process = os::process_id();
  return from_bool(Py_AtExit(wait_for_borrowers) == 0 && lingering->lends_exported_memory());
}

Ref status(PyObject* self, Arguments) { return Box<Status>::make(connection_of(self).status()); }

Ref outlast_stop(PyObject* self, Arguments) {
  outlast_service_stop(Box<Status>::of(self), watchdog_has_fired);
  return none();
}

template <uint64_t (Status::*Read)() const>
PyObject* read_counter(PyObject* self, void*) {
  return PyLong_FromUnsignedLongLong((Box<Status>::of(self).*Read)());
}

/// A call's id may arrive as a float, and from a faulty host as any number. An error is left set.
uint64_t to_call_id(PyObject* value) {
  const double call = PyLong_CheckExact(value) ? PyLong_AsDouble(value) : PyFloat_AsDouble(value);
  return call > 0 && call < 0x1p63 ? static_cast<uint64_t>(call) : 0;
}

template <void (Status::*Write)(uint64_t)>
int write_counter(PyObject* self, PyObject* value, void*) {
  const uint64_t call = to_call_id(value == nullptr ? Py_None : value);
  if (call == 0 && PyErr_Occurred() != nullptr) return -1;
  (Box<Status>::of(self).*Write)(call);
  return 0;
}

Ref claim(PyObject* self, Arguments arguments) {
  const uint64_t call = to_call_id(arguments[0]);
  if (PyErr_Occurred() != nullptr) throw Raised{};
  return from_bool(Box<Status>::of(self).claim(call));
}

PyMethodDef methods[] = {
    method<send<true>, 2>("send"),
    method<send<false>, 2>("post"),
    method<flush, 1>("flush"),
    method<receive, 1>("receive"),
    method<arm, 0>("arm"),
    method<fileno, 0>("fileno"),
    method<pack, 2>("pack"),
    method<unpack, 1>("unpack"),
    method<linger, 0>("linger"),
    method<status, 0>("status"),
    {},
};

PyMethodDef status_methods[] = {method<claim, 1>("claim"), method<outlast_stop, 0>("outlast_service_stop"), {}};

PyGetSetDef counters[] = {
    {"running", read_counter<&Status::running>, write_counter<&Status::set_running>, nullptr, nullptr},
    {"last_started", read_counter<&Status::last_started>, write_counter<&Status::set_last_started>, nullptr, nullptr},
    {"cancels_sent", read_counter<&Status::cancels_sent>, nullptr, nullptr, nullptr},
    {},
};

}  // namespace

double to_seconds(PyObject* timeout) {
  if (timeout == Py_None) return os::kForever;
  const double seconds = PyFloat_AsDouble(timeout);
  if (PyErr_Occurred() != nullptr) throw Raised{};
  return seconds;
}

// A spawned worker's connection lasts as long as its process, and a forked child must leave its parent's alone.
OwnedConnection::~OwnedConnection() {
  if (connection_ && (fork_detector_.inherited() || !connection_->link().is_independent())) {
    static_cast<void>(connection_.release());
  }
}

void OwnedConnection::send(std::span<const std::byte> head, std::span<const std::byte> body) const {
  WorkerConnection& connection = get();
  if (!connection.post(head, body)) without_gil([&] { connection.flush(os::kForever); });
}

std::optional<std::span<const std::byte>> OwnedConnection::receive(double seconds) const {
  WorkerConnection& connection = get();
  connection.ring().cancel_wake();
  if (const auto frame = connection.ring().receive(); frame || seconds == 0) return frame;
  without_gil([&] { connection.wait_for_input(seconds); });
  return connection.ring().receive();
}

void define_connection(PyObject* module) {
  ConnectionBox::define(module, "tensorspan._native.Connection", {{Py_tp_methods, methods}});
  Box<Status>::define(module, "tensorspan._native.Status", {{Py_tp_getset, counters}, {Py_tp_methods, status_methods}});
}

}  // namespace tensorspan::python
