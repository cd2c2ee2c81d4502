// The sockets of a worker or a server: its control socket, its listener, and what ZeroMQ's sockets need of the system.
#include "core/connection/listener.h"
#include "core/connection/names.h"
#include "core/os/tcp_sockets.h"
#include "python/connection.h"
#include "python/watchdog.h"

namespace tensorspan::python {
namespace {

struct Control {
  std::shared_ptr<WorkerControlSocket> socket;
  std::function<void()> on_host_gone;
};

using ControlBox = Box<Control>;
using ListenerBox = Box<std::unique_ptr<Listener>>;
using ReservationBox = Box<std::unique_ptr<os::AddressReservation>>;

[[noreturn]] void raise_host_gone() {
  PyErr_SetNone(PyExc_EOFError);
  throw Raised{};
}

Ref inherit_control_socket(PyObject*, Arguments arguments) {
  auto watchdog = arm_watchdog(static_cast<int>(to_integer(arguments[0])));
  Descriptor socket =
      arguments[1] == Py_None ? os::take_inherited_socket() : Descriptor(static_cast<int>(to_integer(arguments[1])));
  return ControlBox::make(
      Control{std::make_shared<WorkerControlSocket>(std::move(socket), WorkerControlSocket::Origin::Inherited),
              std::move(watchdog)});
}

Ref is_host_gone(PyObject*, Arguments) { return from_bool(watchdog_has_fired()); }

Ref report(PyObject* self, Arguments arguments) {
  ControlBox::of(self).socket->report(to_text(arguments[0]));
  return none();
}

Ref accept_channels(PyObject* self, Arguments) {
  const Control& control = ControlBox::of(self);
  auto connection = WorkerConnection::accept(control.socket, control.on_host_gone);
  if (!connection) raise_host_gone();
  return ConnectionBox::make(std::move(connection));
}

Ref receive_descriptors(PyObject* self, Arguments) {
  std::optional<os::Arrival> arrival = ControlBox::of(self).socket->receive_descriptors();
  if (!arrival || (arrival->attachments.empty() && !arrival->has_lost_attachments)) raise_host_gone();
  Ref list(PyList_New(0));
  for (Descriptor& descriptor : arrival->attachments) {
    if (PyList_Append(list.get(), Ref(PyLong_FromLong(descriptor.get())).get()) != 0) throw Raised{};
    descriptor.release();
  }
  return list;
}

Ref read_messages(PyObject* self, Arguments) {
  const auto messages = ControlBox::of(self).socket->receive_messages();
  if (!messages) raise_host_gone();
  Ref list(PyList_New(0));
  for (const std::string& message : *messages) {
    if (PyList_Append(list.get(), from_bytes(std::as_bytes(std::span(message))).get()) != 0) throw Raised{};
  }
  return list;
}

Ref close_control(PyObject* self, Arguments) {
  ControlBox::of(self).socket->close();
  return none();
}

Ref control_fileno(PyObject* self, Arguments) {
  return Ref(PyLong_FromLong(ControlBox::of(self).socket->descriptor()));
}

Ref check_server_name(PyObject*, Arguments arguments) {
  Py_ssize_t size = 0;
  const char* name = PyUnicode_Check(arguments[0]) ? PyUnicode_AsUTF8AndSize(arguments[0], &size) : nullptr;
  // Text with a lone surrogate has no UTF-8.
  PyErr_Clear();
  return from_bool(name != nullptr && is_server_name({name, static_cast<size_t>(size)}));
}

Ref make_server_name(PyObject*, Arguments) { return from_text(random_server_name()); }

Ref listen(PyObject*, Arguments arguments) {
  auto listener = Listener::open(to_text(arguments[0]));
  return listener ? ListenerBox::make(std::move(listener)) : none();
}

Listener& listener_of(PyObject* self) {
  if (!ListenerBox::of(self)) fail(Code::Disposed, "The listener is closed.");
  return *ListenerBox::of(self);
}

// The GIL keeps `os.fork` from coming between accepting a socket and marking it to be closed in forks.
Ref accept_host(PyObject* self, Arguments) {
  auto socket = listener_of(self).accept();
  return socket ? ControlBox::make(Control{std::move(socket), nullptr}) : none();
}

Ref listener_fileno(PyObject* self, Arguments) { return Ref(PyLong_FromLong(listener_of(self).descriptor())); }

template <typename Boxed>
Ref close_boxed(PyObject* self, Arguments) {
  Boxed::of(self).reset();
  return none();
}

Ref reserve_zeromq_endpoint(PyObject*, Arguments) {
  const os::LocalName name = to_local_name(random_server_name());
  std::string address = os::address_of(name);
  // ZeroMQ writes the zero that starts an abstract address as an at sign.
  if (address.front() == '\0') address.front() = '@';
  return Ref(
      PyTuple_Pack(2, from_text("ipc://" + address).get(), ReservationBox::make(os::reserve_address(name)).get()));
}

Ref disown_tcp_sockets(PyObject*, Arguments arguments) {
  os::disown_tcp_sockets(std::string(to_text(arguments[0])), static_cast<uint16_t>(to_integer(arguments[1])));
  return none();
}

PyMethodDef control_methods[] = {
    method<report, 1>("report"),
    method<accept_channels, 0>("accept_channels"),
    method<read_messages, 0>("read"),
    method<close_control, 0>("close"),
    method<control_fileno, 0>("fileno"),
    method<receive_descriptors, 0>("receive_descriptors"),
    {},
};
PyMethodDef listener_methods[] = {method<accept_host, 0>("accept"),
                                  method<listener_fileno, 0>("fileno"),
                                  method<close_boxed<ListenerBox>, 0>("close"),
                                  {}};
PyMethodDef reservation_methods[] = {method<close_boxed<ReservationBox>, 0>("close"), {}};
PyMethodDef functions[] = {
    method<inherit_control_socket, 2>("inherit_control_socket"),
    method<is_host_gone, 0>("is_host_gone"),
    method<check_server_name, 1>("is_server_name"),
    method<make_server_name, 0>("random_server_name"),
    method<listen, 1>("listen"),
    method<reserve_zeromq_endpoint, 0>("reserve_zeromq_endpoint"),
    method<disown_tcp_sockets, 2>("disown_tcp_sockets"),
    {},
};

}  // namespace

void define_sockets(PyObject* module) {
  ControlBox::define(module, "tensorspan._native.ControlSocket", {{Py_tp_methods, control_methods}});
  ListenerBox::define(module, "tensorspan._native.Listener", {{Py_tp_methods, listener_methods}});
  ReservationBox::define(module, "tensorspan._native.AddressReservation", {{Py_tp_methods, reservation_methods}});
  add_functions(module, functions);
}

}  // namespace tensorspan::python
