#include "node/termination.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <utility>

namespace tensorspan {
namespace {

/// A pipe's capacity, so one read takes all that has been written.
constexpr size_t kPipeCapacity = 1 << 16;

std::string read_available(const Descriptor& pipe) {
  std::string bytes(kPipeCapacity, '\0');
  const ssize_t size = read(pipe.get(), bytes.data(), bytes.size());
  bytes.resize(size > 0 ? static_cast<size_t>(size) : 0);
  return bytes;
}

/// Node makes its own stdout and stderr non-blocking, so a write may have to wait for room.
template <typename Predicate>
void write_unless(int fd, std::string_view bytes, Predicate is_too_late) {
  while (!bytes.empty()) {
    if (const ssize_t size = write(fd, bytes.data(), bytes.size()); size > 0) {
      bytes.remove_prefix(static_cast<size_t>(size));
    } else if ((errno != EAGAIN && errno != EINTR) || is_too_late()) {
      return;
    } else {
      pollfd room = {fd, POLLOUT, 0};
      poll(&room, 1, 10);
    }
  }
}

}  // namespace

Termination::Termination(double limit_ms, std::string notice, std::string unknown_work, Output out, Output err,
                         Descriptor report)
    : limit_ms_(limit_ms),
      notice_(std::move(notice)),
      unfinished_(std::move(unknown_work)),
      outputs_{std::move(out), std::move(err)},
      report_(std::move(report)) {}

bool Termination::is_overdue(Clock::time_point start) const {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count() > limit_ms_;
}

void Termination::forward(Clock::time_point start) {
  for (const auto& [pipe, target] : outputs_) {
    const std::string bytes = read_available(pipe);
    if (target >= 0) write_unless(target, bytes, [&] { return is_overdue(start); });
  }
  // The worker writes each line whole.
  if (std::string lines = read_available(report_); !lines.empty()) {
    lines.pop_back();
    unfinished_ = lines.substr(lines.rfind('\n') + 1);
  }
}

void Termination::announce_kill() const {
  if (notice_.empty()) return;
  const auto deadline = Clock::now() + std::chrono::seconds(1);
  write_unless(STDERR_FILENO, notice_ + unfinished_ + ".\n", [&] { return Clock::now() > deadline; });
}

}  // namespace tensorspan
