#include "core/os/pipe.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "core/base/error.h"
#include "core/os/posix/close_on_exec.h"
#include "core/os/wait.h"

namespace tensorspan::os {

Pipe open_pipe(bool writer_blocks) {
  int ends[2];
  if (cloexec::pipe(ends) != 0) fail_system("create a pipe");
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  if (!writer_blocks) fcntl(ends[1], F_SETFL, O_NONBLOCK);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

std::optional<size_t> read_available(int pipe, std::span<std::byte> buffer) {
  const ssize_t size = read(pipe, buffer.data(), buffer.size());
  if (size > 0) return static_cast<size_t>(size);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  return std::nullopt;
}

std::optional<size_t> write_some(StandardStream stream, std::span<const std::byte> bytes) {
  const int fd = stream == StandardStream::Output ? STDOUT_FILENO : STDERR_FILENO;
  const ssize_t size = write(fd, bytes.data(), bytes.size());
  if (size >= 0) return static_cast<size_t>(size);
  if (errno != EAGAIN && errno != EINTR) return std::nullopt;
  wait(Watch{fd, Watch::Event::Room}, 0.01);
  return 0;
}

}  // namespace tensorspan::os
