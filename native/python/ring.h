#pragma once

#include <mutex>

#include "core/ring/spinner.h"
#include "python/link.h"

namespace tensorspan::python {

/// The worker's end of a ring, as the `Channel` of _bridge/channel.py. Its methods need the GIL, and release it to
/// wait.
class RingChannel {
 public:
  RingChannel(PyObject* link, Descriptor memory, Descriptor own_bell, Descriptor host_bell);

  /// Throws in a forked child.
  Link& link() const { return Box<LinkOwner>::of(link_.get()).get(); }
  int fd() const { return bell_.waiting_end(); }

  void send(std::span<const std::byte> head, std::span<const std::byte> body);
  /// Like `send`, but what does not fit stays in the backlog. Returns whether none is left.
  bool post(std::span<const std::byte> head, std::span<const std::byte> body);
  /// Works on the backlog for about `seconds` at most. Returns whether none is left. It needs no GIL.
  bool flush(double seconds);
  /// A time under a millisecond is spent spinning, if at all. A negative time waits for ever. A signal ends the wait
  /// early, and its handler is left for the caller to run.
  std::optional<std::span<const std::byte>> receive(double seconds);
  bool arm();

 private:
  Ref link_;
  os::WakeSignal bell_;
  Ring ring_;
  Spinner spinner_;
  /// Never held while waiting, nor while taking the GIL.
  std::mutex sending_;
};

using RingBox = Box<std::unique_ptr<RingChannel>>;

/// `Ring.serve_calls`, the loop of _bridge/fast_path.py.
Ref serve_calls(PyObject* self, Arguments arguments);

}  // namespace tensorspan::python
