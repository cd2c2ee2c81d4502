#include "node/connections.h"

#include <chrono>
#include <thread>
#include <utility>

#include "core/os/processes.h"
#include "core/os/wait.h"
#include "core/value/json.h"
#include "node/binding.h"
#include "node/state.h"

namespace tensorspan {
namespace {

void pause_briefly() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

/// The result is null unless there is a report, and it is a JSON object with that key.
Value report_field(const std::optional<std::string>& report, std::string_view key) try {
  return parse_json(report.value_or("{}")).take(key).value_or(Value());
} catch (const Error&) {
  return {};
}

/// Waits a few seconds for the worker's greeting, and returns the process that it names, or 0.
os::ProcessId await_greeting(HostControlSocket& control) {
  HostControlSocket::Reports reports;
  for (int attempt = 0; attempt < 5000 && !reports.greeting && !reports.has_ended; ++attempt) {
    pause_briefly();
    reports = control.read_reports();
  }
  const int64_t process = report_field(reports.greeting, "pid").integer;
  return process > 1 && std::in_range<os::ProcessId>(process) ? static_cast<os::ProcessId>(process) : 0;
}

/// Returns 0 if the thread was terminated before it made the process.
os::ProcessId find_starting_process(const ConnectedWorker& worker) {
  if (!worker.older_children) return await_greeting(worker.connection->control());
  for (const os::ProcessId child : os::children_of_this_thread().value_or(*worker.older_children)) {
    if (!worker.older_children->contains(child)) return child;
  }
  return 0;
}

}  // namespace

ConnectedWorker& to_worker(Napi::Value id) { return state<Connections>(id.Env()).get(to_integer(id)); }

int64_t Connections::add(std::unique_ptr<HostConnection> connection, Descriptor inheritance) {
  ConnectedWorker& worker = by_id_[++last_id_];
  worker.connection = std::move(connection);
  if (inheritance) worker.stop_notice.emplace(worker.connection->status());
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
  if (!(life_pipe ? os::wait({life_pipe->read_end.get()}, 0) : os::reap(process))) return false;
  os::kill_group(std::exchange(process, 0));
  return true;
}

Connections::~Connections() {
  std::vector<ConnectedWorker*> left;
  for (auto& [id, worker] : by_id_) {
    worker.connection->control().stop_sending();
    if (worker.is_starting) worker.process = find_starting_process(worker);
    if (worker.process != 0) left.push_back(&worker);
  }
  const auto start = Termination::Clock::now();
  const auto has_gone = [start](ConnectedWorker* worker) {
    std::optional<Termination>& termination = worker->termination;
    const bool has_ended = worker->reap();
    if (termination) termination->forward_output(start);
    if (has_ended || (termination && !termination->is_overdue(start))) return has_ended;
    os::kill_group(worker->process);
    if (termination)
      termination->announce_kill(report_field(worker->connection->control().read_reports().latest, "unfinished").text);
    for (int attempt = 0; attempt < 1000 && !worker->reap(); ++attempt) pause_briefly();
    return true;
  };
  for (; !left.empty(); pause_briefly()) std::erase_if(left, has_gone);
}

}  // namespace tensorspan
