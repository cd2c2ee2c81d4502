#pragma once

#include <napi.h>

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <unordered_map>

#include "core/connection/host_connection.h"
#include "core/connection/service_stop.h"
#include "core/ring/early_waker.h"
#include "node/termination.h"

namespace tensorspan {

/// A connection, and what else the addon knows of the worker at its other end.
struct ConnectedWorker {
  /// For when no event loop will reap the worker's process. Once that has ended, this ends its group and returns true.
  bool reap();

  std::unique_ptr<HostConnection> connection;
  EarlyWaker early_waker;
  /// Reused for each frame sent through the ring.
  std::vector<std::byte> head;
  /// The body of the last frame from the ring, in the ring's own buffer.
  std::span<const std::byte> body;

  // The rest is for a worker that this thread starts.

  /// The worker's end of the control socket, until its process has inherited that.
  Descriptor inheritance;
  /// 0 before the process has started and once it has ended.
  os::ProcessId process = 0;
  /// Only for a process that a template forks, and so is no child of this one. It holds the write end until it ends.
  std::shared_ptr<os::Pipe> life_pipe;
  std::optional<StopNotice> stop_notice;
  /// A thread that is terminated inside Node's `spawn` may have made the process, but never learns its id.
  bool is_starting = false;
  /// The children that this thread had before it started the process, where the system lists them.
  std::optional<std::set<os::ProcessId>> older_children;
  /// Set for a worker thread's worker once it takes calls. Before that, the worker has nothing to finish.
  std::optional<Termination> termination;
};

/// One environment's connections. When the environment ends, so do they, and the workers that it started.
class Connections {
 public:
  explicit Connections(napi_env) {}
  /// Asks each worker to end, and waits until it has, since until then it may write to the blocks that it holds. Only a
  /// thread that was terminated has any workers left by now.
  ~Connections();

  int64_t add(std::unique_ptr<HostConnection> connection, Descriptor inheritance = {});
  ConnectedWorker& get(int64_t id);
  void remove(int64_t id) { by_id_.erase(id); }

 private:
  std::unordered_map<int64_t, ConnectedWorker> by_id_;
  int64_t last_id_ = 0;
};

/// These throw `Code::InvalidArgument` for a connection that has been closed.
ConnectedWorker& to_worker(Napi::Value id);
inline HostConnection& to_connection(Napi::Value id) { return *to_worker(id).connection; }

}  // namespace tensorspan
