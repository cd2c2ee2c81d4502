#pragma once

#include <napi.h>
#include <sys/types.h>

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <unordered_map>

#include "core/link/link.h"
#include "core/ring/spinner.h"
#include "node/termination.h"

namespace tensorspan {

/// A worker as the addon knows it.
struct Peer {
  explicit Peer(Descriptor socket) : owned_link(std::make_unique<Link>(std::move(socket))), link(*owned_link) {}
  ~Peer() {
    if (link.is_independent()) Link::close_when_unused(std::move(owned_link));
  }

  /// For when no event loop will reap the process. Once that has ended, this ends its group and returns true.
  bool reap();

  std::unique_ptr<Link> owned_link;
  Link& link;
  /// 0 before the process has started and once it has ended.
  pid_t pid = 0;
  /// Set while the process is being started: the children that this thread had before.
  std::optional<std::set<pid_t>> older_children;
  /// Set for a worker thread's worker once it takes calls. Before that, it has nothing to finish.
  std::optional<Termination> termination;

  std::optional<Ring> ring;
  Spinner spinner;
  /// Reused for each frame sent through the ring.
  std::vector<std::byte> head;
  /// The body of the last frame from the ring, in the ring's own buffer.
  std::span<const std::byte> body;
};

/// One environment's workers. When the environment ends, so do they.
class Peers {
 public:
  explicit Peers(napi_env) {}
  /// Waits until each worker has gone, since until then it may write to the blocks that it holds. Workers are left
  /// only in a thread that was terminated. Node has closed their control sockets by now, which asks them to end.
  ~Peers();

  int64_t add(Descriptor socket);
  /// Throws `Code::InvalidArgument` for an id that is not open.
  Peer& get(Napi::Value id);
  /// Takes the next child of this thread for the worker. A thread that is terminated inside Node's `spawn` has made
  /// that process, but never learns its id.
  void expect_child(Napi::Value id);
  /// Frees all that a worker held, whose process must have ended. From an independent peer, it parts.
  void remove(Napi::Value id);

 private:
  std::unordered_map<int64_t, std::unique_ptr<Peer>> peers_;
  int64_t last_id_ = 0;
};

Peers& peers(napi_env env);

/// Fills `head` for a frame that carries the tensors whose ids are in the array `ids`, which may be undefined.
void pack_head(Link& link, Napi::Value ids, size_t body_size, std::vector<std::byte>& head);

/// Enters a frame's tensors in the table. Returns undefined for none, else their ids, or the error for a bad record.
napi_value adopt_received(Napi::Env env, Link::Received& received);

std::span<std::byte> to_bytes(Napi::Value buffer);

}  // namespace tensorspan
