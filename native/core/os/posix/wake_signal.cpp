// Writing 8 bytes and reading many works on both a pipe and Linux's eventfd, so a peer may use either.
#include "core/os/wake_signal.h"

#include <unistd.h>

#include <cstdint>

#include "core/os/pipe.h"

namespace tensorspan::os {

WakeSignal WakeSignal::create_as_stream() {
  Pipe ends = open_pipe(false);
  return WakeSignal(std::move(ends.read_end), std::move(ends.write_end));
}

void WakeSignal::send() const {
  const uint64_t one = 1;
  // A pipe that is too full for this is ready already.
  [[maybe_unused]] const ssize_t size = write(sending_end(), &one, sizeof one);
}

void WakeSignal::clear() const {
  uint64_t counts[64];
  while (read(waiting_end(), counts, sizeof counts) == sizeof counts) {
  }
}

}  // namespace tensorspan::os
