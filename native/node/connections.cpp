#include "node/connections.h"

#include <chrono>
#include <thread>

#include "core/os/processes.h"
#include "node/binding.h"
#include "node/state.h"

namespace tensorspan {
namespace {

void pause_briefly() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

/// Returns 0 when there is none.
os::ProcessId find_new_child(const std::set<os::ProcessId>& older) {
  for (const os::ProcessId child : os::children_of_this_thread().value_or(older)) {
    if (!older.contains(child)) return child;
  }
  return 0;
}

}  // namespace

ConnectedWorker& to_worker(Napi::Value id) { return state<Connections>(id.Env()).get(to_integer(id)); }

int64_t Connections::add(std::unique_ptr<HostConnection> connection, Descriptor inheritance) {
  ConnectedWorker& worker = by_id_[++last_id_];
  worker.connection = std::move(connection);
  worker.inheritance = std::move(inheritance);
  return last_id_;
}

ConnectedWorker& Connections::get(int64_t id) {
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) fail(Code::InvalidArgument, "The connection to the worker is closed.");
  return found->second;
}

bool ConnectedWorker::reap() {
  if (process == 0) return true;
  // A worker that stays only for the device memory that it has lent ends when the link does.
  if (connection->link().is_peer_lingering()) connection->link().hang_up();
  if (!os::reap(process)) return false;
  os::kill_group(std::exchange(process, 0));
  return true;
}

Connections::~Connections() {
  std::vector<ConnectedWorker*> left;
  for (auto& [id, worker] : by_id_) {
    worker.connection->control().stop_sending();
    if (worker.older_children) worker.process = find_new_child(*worker.older_children);
    if (worker.process != 0) left.push_back(&worker);
  }
  const auto start = Termination::Clock::now();
  const auto has_gone = [start](ConnectedWorker* worker) {
    std::optional<Termination>& termination = worker->termination;
    const bool has_ended = worker->reap();
    if (termination) termination->forward_output(start);
    if (has_ended || (termination && !termination->is_overdue(start))) return has_ended;
    os::kill_group(worker->process);
    if (termination) termination->announce_kill(worker->connection->control().read_reports().latest);
    for (int attempt = 0; attempt < 1000 && !worker->reap(); ++attempt) pause_briefly();
    return true;
  };
  for (; !left.empty(); pause_briefly()) std::erase_if(left, has_gone);
}

}  // namespace tensorspan
