#include "node/peers.h"

#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <iterator>
#include <thread>

#include "core/link/share.h"
#include "node/binding.h"
#include "node/state.h"
#include "node/tensor_arguments.h"

namespace tensorspan {
namespace {

void pause_briefly() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

/// Nothing where the kernel does not list them.
std::optional<std::set<pid_t>> children_of_this_thread() {
  std::ifstream list("/proc/thread-self/children");
  if (!list) return std::nullopt;
  return std::set(std::istream_iterator<pid_t>(list), std::istream_iterator<pid_t>());
}

/// 0 when there is none.
pid_t find_new_child(const std::set<pid_t>& older) {
  for (const pid_t child : children_of_this_thread().value_or(older)) {
    if (!older.contains(child)) return child;
  }
  return 0;
}

}  // namespace

Peers& peers(napi_env env) { return state<Peers>(env); }

int64_t Peers::add(Descriptor socket) {
  peers_.emplace(++last_id_, std::make_unique<Peer>(std::move(socket)));
  return last_id_;
}

Peer& Peers::get(Napi::Value id) {
  const auto peer = peers_.find(to_integer(id));
  if (peer == peers_.end()) fail(Code::InvalidArgument, "The link to the worker is closed.");
  return *peer->second;
}

void Peers::expect_child(Napi::Value id) { get(id).older_children = children_of_this_thread(); }

void Peers::remove(Napi::Value id) {
  get(id);
  peers_.erase(to_integer(id));
}

bool Peer::reap() {
  if (pid == 0) return true;
  // A worker that stays only for the device memory that it has lent ends when the link does.
  if (link.is_peer_lingering()) link.hang_up();
  if (waitpid(pid, nullptr, WNOHANG) == 0) return false;
  killpg(std::exchange(pid, 0), SIGKILL);
  return true;
}

Peers::~Peers() {
  using Clock = Termination::Clock;
  std::vector<Peer*> left;
  for (const auto& [id, peer] : peers_) {
    if (peer->older_children) peer->pid = find_new_child(*peer->older_children);
    if (peer->pid != 0) left.push_back(peer.get());
  }
  const auto start = Clock::now();
  const auto has_gone = [start](Peer* peer) {
    const bool has_ended = peer->reap();
    if (peer->termination) peer->termination->forward(start);
    if (has_ended || (peer->termination && !peer->termination->is_overdue(start))) return has_ended;
    killpg(peer->pid, SIGKILL);
    if (peer->termination) peer->termination->announce_kill();
    for (int attempt = 0; attempt < 1000 && !peer->reap(); ++attempt) pause_briefly();
    return true;
  };
  for (; !left.empty(); pause_briefly()) std::erase_if(left, has_gone);
}

void pack_head(Link& link, Napi::Value ids, size_t body_size, std::vector<std::byte>& head) {
  std::vector<Tensor> outgoing;
  if (!ids.IsUndefined()) {
    outgoing = to_tensors_anywhere(ids);
    share_all(outgoing);
  }
  link.pack(std::move(outgoing), body_size, head);
}

napi_value adopt_received(Napi::Env env, Link::Received& received) {
  if (received.refusal) return make_error(env, received.refusal->code(), received.refusal->what());
  if (received.tensors.empty()) return env.Undefined();
  copy_small_parts(received.tensors);
  return add_tensors(env, std::move(received.tensors));
}

std::span<std::byte> to_bytes(Napi::Value buffer) {
  void* data = nullptr;
  size_t size = 0;
  check(napi_get_buffer_info(buffer.Env(), buffer, &data, &size));
  return {static_cast<std::byte*>(data), size};
}

}  // namespace tensorspan
