#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "core/os/wake_signal.h"

namespace tensorspan {

/// The host's end of a control socket, which takes control messages to the worker and brings reports back. Nothing here
/// blocks, and all of it is thread-safe.
///
/// A thread of its own reads the reports and sends what did not fit. So the host's event loop waits on one wake signal
/// alone, and a host that has no event loop left still hears its worker end.
class HostControlSocket {
 public:
  /// What the worker has said so far. Each report is a line of JSON.
  struct Reports {
    std::optional<std::string> greeting;
    /// The latest report after the greeting.
    std::optional<std::string> latest;
    /// Whether either side has hung up.
    bool has_ended = false;
  };

  /// Sends `on_news` whenever `has_news` becomes true. It must outlive this object.
  HostControlSocket(Descriptor socket, const os::WakeSignal& on_news);
  ~HostControlSocket();

  /// Sends one byte with copies of `descriptors`, before any message. Does nothing if the worker has gone.
  void send_descriptors(std::span<const int> descriptors);
  void send(std::span<const std::byte> message);
  /// Ends the messages, which a worker takes for SHUTDOWN. Its reports still arrive.
  void stop_sending();
  void hang_up();

  /// Whether the reports have changed since `read_reports` last returned them.
  bool has_news() const { return has_news_; }
  /// Includes all that the worker wrote before this call.
  Reports read_reports();

 private:
  void run();
  // These need the mutex.
  void flush();
  void drain();
  void end();

  Descriptor socket_;
  const os::WakeSignal& on_news_;
  os::WakeSignal on_backlog_ = os::WakeSignal::create();
  std::mutex mutex_;
  std::vector<std::byte> backlog_;
  std::string partial_line_;
  Reports reports_;
  std::atomic<bool> has_news_{false};
  std::thread thread_;
};

}  // namespace tensorspan
