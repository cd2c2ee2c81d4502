#pragma once

#include <memory>

#include "core/base/process_local.h"
#include "core/connection/worker_connection.h"
#include "python/binding.h"

namespace tensorspan::python {

/// The value inside a Python `Connection`, which is a `Channel` of _bridge/channel.py. Its methods need the GIL, and
/// release it to wait.
class OwnedConnection {
 public:
  explicit OwnedConnection(std::unique_ptr<WorkerConnection> connection) : connection_(std::move(connection)) {}
  OwnedConnection(OwnedConnection&&) = default;
  ~OwnedConnection();

  /// Throws in a forked child.
  WorkerConnection& get() const {
    if (fork_detector_.inherited()) fail(Code::Unsupported, "A forked process cannot use its parent's link to Node.");
    return *connection_;
  }

  /// Waits for room on the ring.
  void send(std::span<const std::byte> head, std::span<const std::byte> body) const;
  /// A signal ends the wait early, and its handler is left for the caller to run.
  std::optional<std::span<const std::byte>> receive(double seconds) const;

 private:
  std::unique_ptr<WorkerConnection> connection_;
  ForkDetector fork_detector_;
};

using ConnectionBox = Box<OwnedConnection>;

/// A timeout as Python gives it, where None means for ever.
double to_seconds(PyObject* timeout);

}  // namespace tensorspan::python
