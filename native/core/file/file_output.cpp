#include "core/file/file_output.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <limits>
#include <utility>

#include "core/base/error.h"
#include "core/base/process_local.h"
#include "core/file/path.h"
#include "core/file/temporaries.h"
#include "core/os/fast_writing.h"
#include "core/os/file.h"
#include "core/os/folder.h"
#include "core/os/limits.h"
#include "core/os/unnamed_file.h"

namespace tensorspan {
namespace {

/// Small enough to stay in the processor's cache between being filled and being written.
constexpr size_t kBufferSize = size_t{512} << 10;
/// From this size, a system call costs less than a copy into the buffer.
constexpr size_t kDirectSize = size_t{128} << 10;
/// From this size, the system call that a hole adds costs less than its zeros.
constexpr uint64_t kSmallestHole = uint64_t{16} << 10;
constexpr uint64_t kSmallestShift = uint64_t{1} << 20;
constexpr uint64_t kMostAllocatedAhead = uint64_t{64} << 20;
constexpr uint64_t kWritebackStep = uint64_t{8} << 20;

uint64_t file_size_limit() {
  constexpr uint64_t kLargest = std::numeric_limits<int64_t>::max();
  return std::min(os::limit_on(os::Limit::FileSize).value_or(kLargest), kLargest);
}

}  // namespace

struct FileOutput::State {
  std::string path;
  /// Absolute.
  std::string folder;
  /// The file's path while it waits. Empty while it has no name, and once it is placed.
  std::string temporary;
  std::shared_ptr<Temporaries> temporaries;
  Descriptor descriptor;
  ForkDetector fork_detector;
  uint64_t limit = file_size_limit();

  /// The file has `flushed` bytes, and the `buffered` ones follow them.
  std::unique_ptr<std::byte[]> buffer = std::make_unique_for_overwrite<std::byte[]>(kBufferSize);
  size_t buffered = 0;
  uint64_t flushed = 0;
  /// The bytes in holes. While the last of `flushed` is one, the file is short of it: the next write makes the hole.
  uint64_t skipped = 0;
  bool ends_in_hole = false;

  bool will_sync = false;
  uint64_t written_back = 0;
  bool allocates_ahead = false;
  uint64_t allocated = 0;

  ~State() {
    if (!temporary.empty() && !fork_detector.inherited()) os::remove_file(temporary);
  }

  int fd() const { return descriptor.get(); }

  [[noreturn]] void fail_with(int cause) const {
    errno = cause;
    fail_file("write", path);
  }

  std::string temporary_path() {
    if (!temporaries) temporaries = Temporaries::in_folder(folder);
    return temporaries->new_path(name_in_folder(path));
  }

  void create() {
    descriptor = os::create_unnamed_file(folder);
    allocates_ahead = descriptor && os::gains_from_allocating_ahead(fd());
    if (descriptor) return;
    std::string name = temporary_path();
    descriptor = os::create_file(name);
    if (!descriptor) fail_with(errno);
    temporary = std::move(name);
  }

  void name_temporarily() {
    if (!temporary.empty()) return;
    std::string name = temporary_path();
    if (!os::name_file(fd(), name)) fail_with(errno);
    temporary = std::move(name);
  }

  /// Past the limit the system would raise a signal, which ends a process that does not ignore it.
  void check_limit(uint64_t size) const {
    if (size > limit) fail_with(EFBIG);
  }

  void write_at(uint64_t offset, std::span<const std::byte> bytes) const {
    check_limit(offset + bytes.size());
    if (!os::write_at(fd(), offset, bytes)) fail_with(errno);
  }

  void read_at(uint64_t offset, std::span<std::byte> out) const {
    const std::optional<size_t> count = os::read_at(fd(), offset, out);
    if (count != out.size()) fail_with(count ? EIO : errno);
  }

  void reach_flushed() {
    if (std::exchange(ends_in_hole, false) && !os::resize_file(fd(), flushed)) fail_with(errno);
  }

  void resize(uint64_t size) {
    check_limit(size);
    if (!os::resize_file(fd(), size)) fail_with(errno);
    // Resizing frees what was allocated past the end, unless the file grows.
    if (size <= flushed) allocated = 0;
    flushed = size;
    written_back = std::min(written_back, size);
  }

  void append(std::span<const std::byte> bytes) {
    const uint64_t end = flushed + bytes.size();
    // Allocating ahead would fill the holes of a file that has little else.
    if (allocates_ahead && end > allocated && end >= kBufferSize && end <= limit && skipped < end / 2) {
      const uint64_t start = std::max(allocated, flushed);
      allocated = std::min(end + std::min(end, kMostAllocatedAhead), limit);
      // A failure is no error: the data may still fit, and if not the write says so.
      allocates_ahead = os::allocate_ahead(fd(), start, allocated - start);
    }
    write_at(flushed, bytes);
    flushed = end;
    ends_in_hole = false;
    // Only whole steps are sent, since writing to a page that is on its way to the disk has to wait for it.
    if (const uint64_t ready = end / kWritebackStep * kWritebackStep; will_sync && ready > written_back) {
      os::start_writeback(fd(), written_back, ready - written_back);
      written_back = ready;
    }
  }

  void flush() {
    if (buffered > 0) append({buffer.get(), std::exchange(buffered, 0)});
  }

  /// How many bytes of a written range are in the file, the rest being in the buffer.
  size_t flushed_part(uint64_t offset, size_t size) const {
    const uint64_t end = flushed + buffered;
    if (offset > end || size > end - offset) fail_with(EINVAL);
    return offset < flushed ? static_cast<size_t>(std::min<uint64_t>(size, flushed - offset)) : 0;
  }

  /// Moves all the bytes from `from` on so that they start at `to`.
  void move_tail(uint64_t from, uint64_t to) {
    flush();
    reach_flushed();
    const uint64_t length = flushed - from;
    check_limit(to + length);
    if (length < kSmallestShift || !os::shift_file(fd(), from, to)) {
      for (uint64_t done = 0; done < length;) {
        const std::span run(buffer.get(), static_cast<size_t>(std::min<uint64_t>(kBufferSize, length - done)));
        const uint64_t at = to > from ? length - done - run.size() : done;
        read_at(from + at, run);
        write_at(to + at, run);
        done += run.size();
      }
    }
    flushed = to + length;
    resize(flushed);
  }
};

FileOutput::FileOutput(std::string path, bool will_sync) : state_(std::make_unique<State>()) {
  check_path(path);
  State& state = *state_;
  state.folder = folder_of(absolute_path(path));
  state.path = std::move(path);
  state.will_sync = will_sync;
  if (const std::optional<os::FileStatus> old = os::status_of(state.path); !old) {
    if (errno != ENOENT && errno != ELOOP) state.fail_with(errno);
  } else if (old->kind == os::FileStatus::Kind::Folder) {
    state.fail_with(EISDIR);
  } else if (old->kind != os::FileStatus::Kind::Regular) {
    throw Error(Code::File, "Cannot write " + state.path + ": it is not a regular file.", EINVAL);
  }
  Temporaries::remove_abandoned(state.folder);
  state.create();
  take_mode_of(state.path);
}

FileOutput::~FileOutput() = default;

const std::string& FileOutput::path() const { return state_->path; }

uint64_t FileOutput::size() const { return state_->flushed + state_->buffered; }

void FileOutput::take_mode_of(const std::string& path) {
  if (const std::optional<os::FileStatus> old = os::status_of(path)) os::set_access(state_->fd(), old->access);
}

void FileOutput::write(std::span<const std::byte> bytes) {
  State& state = *state_;
  if (bytes.size() >= kDirectSize) {
    state.flush();
    return state.append(bytes);
  }
  while (!bytes.empty()) {
    const size_t count = std::min(bytes.size(), kBufferSize - state.buffered);
    std::memcpy(state.buffer.get() + state.buffered, bytes.data(), count);
    state.buffered += count;
    bytes = bytes.subspan(count);
    if (state.buffered == kBufferSize) state.flush();
  }
}

void FileOutput::pad_to(uint64_t end) {
  State& state = *state_;
  if (end > size() && end - size() >= kSmallestHole) {
    state.flush();
    state.check_limit(end);
    state.skipped += end - std::exchange(state.flushed, end);
    state.ends_in_hole = true;
    return;
  }
  while (size() < end) {
    const auto count = static_cast<size_t>(std::min<uint64_t>(end - size(), kBufferSize - state.buffered));
    std::memset(state.buffer.get() + state.buffered, 0, count);
    state.buffered += count;
    if (state.buffered == kBufferSize) state.flush();
  }
}

void FileOutput::overwrite(uint64_t offset, std::span<const std::byte> bytes) {
  State& state = *state_;
  const size_t count = state.flushed_part(offset, bytes.size());
  state.write_at(offset, bytes.first(count));
  if (count == bytes.size()) return;
  std::memcpy(state.buffer.get() + (offset + count - state.flushed), bytes.data() + count, bytes.size() - count);
}

void FileOutput::read(uint64_t offset, std::span<std::byte> out) {
  State& state = *state_;
  state.reach_flushed();
  const size_t count = state.flushed_part(offset, out.size());
  state.read_at(offset, out.first(count));
  if (count == out.size()) return;
  std::memcpy(out.data() + count, state.buffer.get() + (offset + count - state.flushed), out.size() - count);
}

void FileOutput::set_header(uint64_t reserved, std::string_view header) {
  pad_to(reserved);
  if (header.size() != reserved) state_->move_tail(reserved, header.size());
  overwrite(0, std::as_bytes(std::span(header)));
}

void FileOutput::seal(bool sync) {
  State& state = *state_;
  if (!state.buffer) return;
  state.flush();
  state.reach_flushed();
  if (state.allocated > state.flushed) state.resize(state.flushed);
  // The kernel's own stamp moves in ticks of milliseconds, too coarse to tell which of a folder's saves came last.
  os::stamp_as_modified(state.fd());
  if (sync && !os::sync_file(state.fd())) state.fail_with(errno);
  state.buffer.reset();
  // A network file system may report a failed write only when the file is closed.
  if (!state.temporary.empty()) park();
}

void FileOutput::park() {
  State& state = *state_;
  if (!state.descriptor) return;
  state.name_temporarily();
  if (!os::close_written_file(std::move(state.descriptor))) state.fail_with(errno);
}

void FileOutput::place(std::string_view name) {
  State& state = *state_;
  const std::string target = state.folder + std::string(name);
  // A link cannot replace a file, so only a new name is taken in one step.
  if (!state.temporary.empty() || !os::name_file(state.fd(), target)) {
    state.name_temporarily();
    if (!os::replace_file(state.temporary, target)) state.fail_with(errno);
    state.temporary.clear();
    state.temporaries.reset();
  }
  state.descriptor.reset();
}

void FileOutput::commit(bool sync) {
  seal(sync);
  place(name_in_folder(path()));
  if (sync) os::sync_folder(state_->folder);
}

}  // namespace tensorspan
