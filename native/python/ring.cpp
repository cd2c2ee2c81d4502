#include "python/ring.h"

#include <poll.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "python/watchdog.h"

namespace tensorspan::python {
namespace {

Descriptor to_descriptor(PyObject* fd) { return Descriptor(static_cast<int>(to_integer(fd))); }

Ref open_ring(PyObject*, Arguments arguments) {
  Box<LinkOwner>::of(arguments[0]);
  return RingBox::make(std::make_unique<RingChannel>(arguments[0], to_descriptor(arguments[1]),
                                                     to_descriptor(arguments[2]), to_descriptor(arguments[3])));
}

template <bool kWaitsForRoom>
Ref send(PyObject* self, Arguments arguments) {
  RingChannel& channel = *RingBox::of(self);
  const Bytes body(arguments[1]);
  // Packing drops arrays, whose finalizers may send too, so the buffer cannot be a shared one.
  std::vector<std::byte> head;
  head.reserve(256);
  pack_head(channel.link(), arguments[0], body.span(), head);
  if constexpr (!kWaitsForRoom) return from_bool(channel.post(head, body.span()));
  channel.send(head, body.span());
  return none();
}

Ref flush(PyObject* self, Arguments arguments) {
  RingChannel& channel = *RingBox::of(self);
  const double seconds = PyFloat_AsDouble(arguments[0]);
  if (PyErr_Occurred() != nullptr) throw Raised{};
  bool is_sent = false;
  without_gil([&] { is_sent = channel.flush(seconds); });
  return from_bool(is_sent);
}

Ref receive(PyObject* self, Arguments arguments) {
  RingChannel& channel = *RingBox::of(self);
  Link& link = channel.link();
  const double seconds = arguments[0] == Py_None ? -1 : PyFloat_AsDouble(arguments[0]);
  if (PyErr_Occurred() != nullptr) throw Raised{};
  const auto frame = channel.receive(seconds);
  return frame ? to_frame(link.unpack(*frame)) : none();
}

Ref arm(PyObject* self, Arguments) { return from_bool(RingBox::of(self)->arm()); }

Ref fileno(PyObject* self, Arguments) { return Ref(PyLong_FromLong(RingBox::of(self)->fd())); }

PyMethodDef methods[] = {
    method<send<true>, 2>("send"),
    method<send<false>, 2>("post"),
    method<flush, 1>("flush"),
    method<receive, 1>("receive"),
    method<arm, 0>("arm"),
    method<fileno, 0>("fileno"),
    method<serve_calls, 7>("serve_calls"),
    {},
};
PyMethodDef functions[] = {method<open_ring, 4>("open_ring"), {}};

}  // namespace

RingChannel::RingChannel(PyObject* link, Descriptor memory, Descriptor own_bell, Descriptor host_bell)
    : link_(Py_NewRef(link)),
      bell_(std::move(own_bell)),
      ring_(Segment::open(std::move(memory)), Ring::Side::Worker, os::WakeSignal(std::move(host_bell))) {}

void RingChannel::send(std::span<const std::byte> head, std::span<const std::byte> body) {
  if (!post(head, body)) without_gil([&] { flush(INFINITY); });
}

bool RingChannel::post(std::span<const std::byte> head, std::span<const std::byte> body) {
  const std::lock_guard lock(sending_);
  ring_.send(head, body);
  return ring_.flush();
}

/// The bell is the reader's, who may be another thread, so a writer naps. A full ring has already woken the host.
bool RingChannel::flush(double seconds) {
  using std::chrono::microseconds;
  const auto start = std::chrono::steady_clock::now();
  for (microseconds nap{20}; !watchdog_has_fired(); nap = std::min(nap + nap / 8, microseconds{5000})) {
    std::this_thread::sleep_for(nap);
    const std::lock_guard lock(sending_);
    const size_t before = ring_.bytes_sent();
    if (ring_.flush()) return true;
    if (ring_.bytes_sent() != before) nap = microseconds{20};
    if (std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() > seconds) break;
  }
  return false;
}

bool RingChannel::arm() {
  bell_.clear();
  return ring_.request_wake();
}

std::optional<std::span<const std::byte>> RingChannel::receive(double seconds) {
  ring_.cancel_wake();
  if (const auto frame = ring_.receive(); frame || seconds == 0) return frame;
  without_gil([&] {
    if (spinner_.spin(ring_) || (seconds > 0 && seconds < 1e-3) || !arm()) return;
    pollfd bell{fd(), POLLIN, 0};
    poll(&bell, 1, seconds < 0 ? -1 : static_cast<int>(std::ceil(std::min(seconds, 1e6) * 1000)));
  });
  return ring_.receive();
}

void define_ring(PyObject* module) {
  RingBox::define(module, "tensorspan._native.Ring", {{Py_tp_methods, methods}});
  add_functions(module, functions);
}

}  // namespace tensorspan::python
