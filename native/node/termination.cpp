#include "node/termination.h"

#include <utility>
#include <vector>

namespace tensorspan {
namespace {

/// A pipe's capacity, so one read takes all that has been written.
constexpr size_t kPipeCapacity = 1 << 16;

/// Node makes its own stdout and stderr non-blocking, so a write may have to wait for room.
template <typename Predicate>
void write_unless(os::StandardStream stream, std::span<const std::byte> bytes, Predicate is_too_late) {
  while (!bytes.empty()) {
    const std::optional<size_t> size = os::write_some(stream, bytes);
    if (!size || (*size == 0 && is_too_late())) return;
    bytes = bytes.subspan(*size);
  }
}

}  // namespace

Termination::Termination(double limit_ms, std::string notice, std::string unknown_work, Output out, Output err)
    : limit_ms_(limit_ms),
      notice_(std::move(notice)),
      unknown_work_(std::move(unknown_work)),
      outputs_{std::move(out), std::move(err)} {}

bool Termination::is_overdue(Clock::time_point start) const {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count() > limit_ms_;
}

void Termination::forward_output(Clock::time_point start) const {
  std::vector<std::byte> bytes(kPipeCapacity);
  for (const auto& [pipe, target] : outputs_) {
    const size_t size = os::read_available(pipe->read_end.get(), bytes).value_or(0);
    if (target) write_unless(*target, std::span(bytes).first(size), [&] { return is_overdue(start); });
  }
}

void Termination::announce_kill(const std::string& unfinished) const {
  if (notice_.empty()) return;
  const std::string text = notice_ + (unfinished.empty() ? unknown_work_ : unfinished) + ".\n";
  const auto deadline = Clock::now() + std::chrono::seconds(1);
  write_unless(os::StandardStream::Error, std::as_bytes(std::span(text)), [&] { return Clock::now() > deadline; });
}

}  // namespace tensorspan
