#include "core/connection/host_control_socket.h"

#include "core/link/wire.h"
#include "core/os/local_socket.h"
#include "core/os/thread.h"
#include "core/os/wait.h"

namespace tensorspan {

HostControlSocket::HostControlSocket(Descriptor socket, const os::WakeSignal& on_news)
    : socket_(std::move(socket)), on_news_(on_news), thread_(os::start_thread([this] { run(); })) {}

HostControlSocket::~HostControlSocket() {
  hang_up();
  thread_.join();
}

void HostControlSocket::send_descriptors(std::span<const int> descriptors) {
  const std::byte byte{};
  // The socket is empty, so it has room.
  os::send_some(socket_.get(), {&byte, 1}, descriptors);
}

void HostControlSocket::send(std::span<const std::byte> message) {
  const auto length = static_cast<uint32_t>(message.size());
  const auto head = std::as_bytes(std::span(&length, 1));
  const std::lock_guard lock(mutex_);
  const bool had_backlog = !backlog_.empty();
  backlog_.insert(backlog_.end(), head.begin(), head.end());
  backlog_.insert(backlog_.end(), message.begin(), message.end());
  if (had_backlog) return;
  flush();
  if (!backlog_.empty()) on_backlog_.send();
}

void HostControlSocket::stop_sending() { os::stop_sending(socket_.get()); }

void HostControlSocket::hang_up() {
  const std::lock_guard lock(mutex_);
  end();
}

HostControlSocket::Reports HostControlSocket::read_reports() {
  const std::lock_guard lock(mutex_);
  drain();
  has_news_ = false;
  return reports_;
}

void HostControlSocket::run() {
  std::unique_lock lock(mutex_);
  while (!reports_.has_ended) {
    os::Watch watches[] = {
        {socket_.get()}, {on_backlog_.waiting_end()}, {backlog_.empty() ? -1 : socket_.get(), os::Watch::Event::Room}};
    lock.unlock();
    os::wait(watches, os::kForever);
    if (watches[1].is_ready) on_backlog_.clear();
    lock.lock();
    try {
      flush();
      drain();
    } catch (const std::exception&) {
      end();
    }
  }
}

void HostControlSocket::flush() {
  if (backlog_.empty()) return;
  // A worker that has gone needs no messages, and the end of its reports is what tells of that.
  const size_t sent = os::send_some(socket_.get(), backlog_).value_or(backlog_.size());
  backlog_.erase(backlog_.begin(), backlog_.begin() + static_cast<ptrdiff_t>(sent));
}

void HostControlSocket::drain() {
  // The bound keeps a peer that never stops writing from keeping the mutex. It is more than a socket holds.
  for (int reads = 0; reads < 256 && !reports_.has_ended; ++reads) {
    char buffer[4096];
    const auto arrival = os::receive_some(socket_.get(), std::as_writable_bytes(std::span(buffer)));
    if (!arrival) return end();
    if (arrival->size == 0) return;
    for (const char byte : std::span(buffer, arrival->size)) {
      if (byte != '\n') {
        partial_line_ += byte;
        continue;
      }
      (reports_.greeting ? reports_.latest : reports_.greeting) = std::exchange(partial_line_, {});
      if (!has_news_.exchange(true)) on_news_.send();
    }
    if (partial_line_.size() > wire::kMaxControlMessage) end();
  }
}

void HostControlSocket::end() {
  if (std::exchange(reports_.has_ended, true)) return;
  os::hang_up(socket_.get());
  has_news_ = true;
  on_news_.send();
}

}  // namespace tensorspan
