#pragma once

#include "core/connection/status.h"

// A service manager stops a service by sending the stop signal to all its processes at once. A host that handles the
// signal needs its workers a while longer. So it notes the time of its own signal in each worker's status, and a worker
// that gets the signal at about that time goes on. A signal for the worker alone still ends it.
namespace tensorspan {

/// For as long as this lives, `status` gets the time of each stop signal that this process handles.
class StopNotice {
 public:
  explicit StopNotice(Status status);
  StopNotice(const StopNotice&) = delete;
  ~StopNotice();

  /// Call this whenever the program may have set its handler of the signal. Thread-safe.
  static void follow_handler();

 private:
  Status status_;
};

/// The worker's half, which also covers the children that it forks. `is_host_gone` runs in a signal's handler.
void outlast_service_stop(Status status, bool (*is_host_gone)());

}  // namespace tensorspan
