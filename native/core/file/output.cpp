#include "core/file/output.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <linux/magic.h>
#include <sys/vfs.h>
#endif

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <limits>
#include <utility>

#include "core/base/error.h"
#include "core/base/process_local.h"
#include "core/file/path.h"
#include "core/file/temporaries.h"
#include "core/os/descriptor.h"
#include "core/os/folder.h"

namespace tensorspan {
namespace {

/// Small enough to stay in the processor's cache between being filled and being written.
constexpr size_t kBufferSize = size_t{512} << 10;
/// From this size, a system call costs less than a copy into the buffer.
constexpr size_t kDirectSize = size_t{128} << 10;
/// From this size, the system call that a hole adds costs less than its zeros.
constexpr uint64_t kSmallestHole = uint64_t{16} << 10;
constexpr uint64_t kSmallestShift = uint64_t{1} << 20;
constexpr uint64_t kBlockSize = 4096;
[[maybe_unused]] constexpr uint64_t kMostAllocatedAhead = uint64_t{64} << 20;
[[maybe_unused]] constexpr uint64_t kWritebackStep = uint64_t{8} << 20;

off_t as_offset(uint64_t offset) { return static_cast<off_t>(offset); }

uint64_t file_size_limit() {
  rlimit limit{};
  const auto largest = static_cast<uint64_t>(std::numeric_limits<off_t>::max());
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? std::min<uint64_t>(limit.rlim_cur, largest) : largest;
}

}  // namespace

struct Output::State {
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
    if (!temporary.empty() && !fork_detector.inherited()) unlink(temporary.c_str());
  }

  int fd() const { return descriptor.get(); }
  std::string link_source() const { return "/proc/self/fd/" + std::to_string(fd()); }

  [[noreturn]] void fail_with(int cause) const {
    errno = cause;
    fail_file("write", path);
  }

  std::string temporary_path() {
    if (!temporaries) temporaries = Temporaries::claim(folder);
    return temporaries->new_path(name_in_folder(path));
  }

  void create() {
#ifdef __linux__
    descriptor.reset(open((folder + ".").c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666));
    // Only /proc can give such a file a name without privileges.
    if (descriptor && access(link_source().c_str(), F_OK) != 0) descriptor.reset();
    // Allocating in long runs spares these two their accounting for each page. Elsewhere it is slower, or turns off the
    // file system's compression.
    struct statfs system{};
    allocates_ahead = descriptor && fstatfs(fd(), &system) == 0 &&
                      (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC);
    if (descriptor) return;
#endif
    std::string name = temporary_path();
    descriptor.reset(open(name.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666));
    if (!descriptor) fail_with(errno);
    temporary = std::move(name);
  }

  bool link_to(const std::string& target) const {
    return linkat(AT_FDCWD, link_source().c_str(), AT_FDCWD, target.c_str(), AT_SYMLINK_FOLLOW) == 0;
  }

  void name_temporarily() {
    if (!temporary.empty()) return;
    std::string name = temporary_path();
    if (!link_to(name)) fail_with(errno);
    temporary = std::move(name);
  }

  /// Past RLIMIT_FSIZE the kernel would raise SIGXFSZ, which ends a process that does not ignore it.
  void check_limit(uint64_t size) const {
    if (size > limit) fail_with(EFBIG);
  }

  void write_at(uint64_t offset, std::span<const std::byte> bytes) const {
    check_limit(offset + bytes.size());
    while (!bytes.empty()) {
      const ssize_t count = pwrite(fd(), bytes.data(), bytes.size(), as_offset(offset));
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) fail_with(count < 0 ? errno : ENOSPC);
      bytes = bytes.subspan(static_cast<size_t>(count));
      offset += static_cast<uint64_t>(count);
    }
  }

  void read_at(uint64_t offset, std::span<std::byte> out) const {
    while (!out.empty()) {
      const ssize_t count = pread(fd(), out.data(), out.size(), as_offset(offset));
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) fail_with(count < 0 ? errno : EIO);
      out = out.subspan(static_cast<size_t>(count));
      offset += static_cast<uint64_t>(count);
    }
  }

  void reach_flushed() {
    if (std::exchange(ends_in_hole, false) && ftruncate(fd(), as_offset(flushed)) != 0) fail_with(errno);
  }

  void resize(uint64_t size) {
    check_limit(size);
    if (ftruncate(fd(), as_offset(size)) != 0) fail_with(errno);
    // That frees what was allocated past the end, unless the file grows.
    if (size <= flushed) allocated = 0;
    flushed = size;
    written_back = std::min(written_back, size);
  }

  void append(std::span<const std::byte> bytes) {
    const uint64_t end = flushed + bytes.size();
#ifdef __linux__
    // It would fill the holes of a file that has little else.
    if (allocates_ahead && end > allocated && end >= kBufferSize && end <= limit && skipped < end / 2) {
      const uint64_t start = std::max(allocated, flushed);
      allocated = std::min(end + std::min(end, kMostAllocatedAhead), limit);
      // A failure is no error: the data may still fit, and if not the write says so.
      allocates_ahead = fallocate(fd(), FALLOC_FL_KEEP_SIZE, as_offset(start), as_offset(allocated - start)) == 0;
    }
#endif
    write_at(flushed, bytes);
    flushed = end;
    ends_in_hole = false;
#ifdef __linux__
    // Whole steps only, since writing to a page that is on its way to the disk has to wait for it.
    if (const uint64_t ready = end / kWritebackStep * kWritebackStep; will_sync && ready > written_back) {
      sync_file_range(fd(), as_offset(written_back), as_offset(ready - written_back), SYNC_FILE_RANGE_WRITE);
      written_back = ready;
    }
#endif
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

  /// Has the file system renumber the blocks, where it can.
  bool shift_blocks(uint64_t from, uint64_t to) const {
    const uint64_t distance = std::max(from, to) - std::min(from, to);
    if (distance % kBlockSize != 0 || flushed - from < kSmallestShift) return false;
#ifdef __linux__
    return fallocate(fd(), to > from ? FALLOC_FL_INSERT_RANGE : FALLOC_FL_COLLAPSE_RANGE, 0, as_offset(distance)) == 0;
#else
    return false;
#endif
  }

  /// Moves all the bytes from `from` on so that they start at `to`.
  void move_tail(uint64_t from, uint64_t to) {
    flush();
    reach_flushed();
    const uint64_t length = flushed - from;
    check_limit(to + length);
    if (!shift_blocks(from, to)) {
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

Output::Output(std::string path, bool will_sync) : state_(std::make_unique<State>()) {
  check_path(path);
  State& state = *state_;
  state.folder = folder_of(absolute_path(path));
  state.path = std::move(path);
  state.will_sync = will_sync;
  struct stat old{};
  if (stat(state.path.c_str(), &old) != 0) {
    if (errno != ENOENT && errno != ELOOP) state.fail_with(errno);
  } else if (S_ISDIR(old.st_mode)) {
    state.fail_with(EISDIR);
  } else if (!S_ISREG(old.st_mode)) {
    throw Error(Code::File, "Cannot write " + state.path + ": it is not a regular file.", EINVAL);
  }
  Temporaries::sweep(state.folder);
  state.create();
  take_mode_of(state.path);
}

Output::~Output() = default;

const std::string& Output::path() const { return state_->path; }

uint64_t Output::size() const { return state_->flushed + state_->buffered; }

void Output::take_mode_of(const std::string& path) {
  struct stat old{};
  if (stat(path.c_str(), &old) != 0) return;
  // Only root may give a file away, and some file systems have neither owners nor modes.
  if (fchown(state_->fd(), old.st_uid, old.st_gid) != 0) {
    [[maybe_unused]] const int result = fchown(state_->fd(), static_cast<uid_t>(-1), old.st_gid);
  }
  fchmod(state_->fd(), old.st_mode & 0777);
}

void Output::write(std::span<const std::byte> bytes) {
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

void Output::pad_to(uint64_t end) {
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

void Output::overwrite(uint64_t offset, std::span<const std::byte> bytes) {
  State& state = *state_;
  const size_t count = state.flushed_part(offset, bytes.size());
  state.write_at(offset, bytes.first(count));
  if (count == bytes.size()) return;
  std::memcpy(state.buffer.get() + (offset + count - state.flushed), bytes.data() + count, bytes.size() - count);
}

void Output::read(uint64_t offset, std::span<std::byte> out) {
  State& state = *state_;
  state.reach_flushed();
  const size_t count = state.flushed_part(offset, out.size());
  state.read_at(offset, out.first(count));
  if (count == out.size()) return;
  std::memcpy(out.data() + count, state.buffer.get() + (offset + count - state.flushed), out.size() - count);
}

void Output::set_header(uint64_t reserved, std::string_view header) {
  pad_to(reserved);
  if (header.size() != reserved) state_->move_tail(reserved, header.size());
  overwrite(0, std::as_bytes(std::span(header)));
}

void Output::seal(bool sync) {
  State& state = *state_;
  if (!state.buffer) return;
  state.flush();
  state.reach_flushed();
  if (state.allocated > state.flushed) state.resize(state.flushed);
  // The kernel's own stamp moves in ticks of milliseconds, too coarse to tell which of a folder's saves came last.
  timespec times[2] = {{0, UTIME_OMIT}, {}};
  if (clock_gettime(CLOCK_REALTIME, &times[1]) == 0) futimens(state.fd(), times);
  if (sync && fsync(state.fd()) != 0 && errno != EINVAL && errno != ENOTSUP) state.fail_with(errno);
  state.buffer.reset();
  // A network file system may report a failed write only when the file is closed.
  if (!state.temporary.empty()) park();
}

void Output::park() {
  State& state = *state_;
  if (!state.descriptor) return;
  state.name_temporarily();
  if (close(state.descriptor.release()) != 0 && errno != EINTR) state.fail_with(errno);
}

void Output::place(std::string_view name) {
  State& state = *state_;
  const std::string target = state.folder + std::string(name);
  // A link cannot replace a file, so only a new name is taken in one step.
  if (!state.temporary.empty() || !state.link_to(target)) {
    state.name_temporarily();
    if (rename(state.temporary.c_str(), target.c_str()) != 0) state.fail_with(errno);
    state.temporary.clear();
    state.temporaries.reset();
  }
  state.descriptor.reset();
}

void Output::commit(bool sync) {
  seal(sync);
  place(name_in_folder(path()));
  if (sync) os::sync_folder(state_->folder);
}

}  // namespace tensorspan
