#include "core/connection/service_stop.h"

#include <chrono>
#include <thread>
#include <vector>

#include "core/os/identity.h"
#include "core/os/stop_signal.h"
#include "core/os/thread.h"

namespace tensorspan {
namespace {

/// How long before and after the host's signal a worker's may come. The first delays the end of a worker that is
/// signalled alone.
constexpr uint64_t kEarliestMs = 500;
constexpr uint64_t kLatestMs = 5000;

uint64_t monotonic_ms() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return static_cast<uint64_t>(std::chrono::duration_cast<std::chrono::milliseconds>(now).count());
}

std::atomic_flag noticed_is_locked;
/// Never destroyed, since a signal may come during the exit.
std::vector<Status*>* const noticed = new std::vector<Status*>();

/// The caller takes no stop signal meanwhile, so a handler never waits for its own thread.
template <typename Action>
void with_noticed(Action action) {
  while (noticed_is_locked.test_and_set(std::memory_order_acquire)) os::relax();
  struct Unlock {
    ~Unlock() { noticed_is_locked.clear(std::memory_order_release); }
  } unlock;
  action(*noticed);
}

void note_stop_signal() {
  with_noticed([now = monotonic_ms()](auto& statuses) {
    for (Status* const status : statuses) status->set_host_signalled_at(now);
  });
}

struct SparedWorker {
  Status status;
  bool (*is_host_gone)();
  os::ProcessId process = os::process_id();
};

/// Never destroyed, since a handler may be reading it.
std::atomic<const SparedWorker*> spared_worker{nullptr};

// Waiting here keeps the thread of the calls from answering one after the signal that is to end it.
bool is_service_stopping(os::StopSender sender) {
  const SparedWorker& worker = *spared_worker;
  const bool is_forked_child = worker.process != os::process_id();
  if (sender == os::StopSender::ThisProcess || (is_forked_child && sender == os::StopSender::Parent)) return false;
  for (const uint64_t start = monotonic_ms();; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const bool is_last_look = monotonic_ms() > start + kEarliestMs;
    const uint64_t host_time = worker.status.host_signalled_at();
    // A worker whose host has gone is about to end in order.
    if ((host_time != 0 && host_time + kLatestMs > start) || worker.is_host_gone()) return true;
    if (is_last_look) return false;
  }
}

}  // namespace

StopNotice::StopNotice(Status status) : status_(std::move(status)) {
  os::with_signals_blocked([this] { with_noticed([this](auto& statuses) { statuses.push_back(&status_); }); });
}

StopNotice::~StopNotice() {
  os::with_signals_blocked([this] { with_noticed([this](auto& statuses) { std::erase(statuses, &status_); }); });
}

void StopNotice::follow_handler() { os::observe_stop_signal(note_stop_signal); }

void outlast_service_stop(Status status, bool (*is_host_gone)()) {
  const SparedWorker* const known = spared_worker;
  // A forked child that asks again, with the status that it has inherited, is still no worker.
  if (known == nullptr || !known->status.is_same(status))
    spared_worker = new SparedWorker{std::move(status), is_host_gone};
  os::filter_stop_signal(is_service_stopping);
}

}  // namespace tensorspan
