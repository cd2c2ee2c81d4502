#include "core/file/file.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <mutex>
#include <thread>

#include "core/file/mapping.h"
#include "core/memory/counters.h"
#include "core/memory/private.h"
#include "core/memory/segment.h"
#include "core/memory/stats.h"
#include "core/os/identity.h"
#include "core/value/value.h"

namespace tensorspan {
namespace {

/// How many of a file's latest mappings are tried for a range before a new one is made.
constexpr size_t kMappingsTried = 4;

/// Guards every file's list of mappings. It is held across a fork, so that a child never finds it locked.
std::mutex mappings_mutex;
void lock_mappings() { mappings_mutex.lock(); }
void unlock_mappings() { mappings_mutex.unlock(); }
[[maybe_unused]] const int fork_handlers = pthread_atfork(lock_mappings, unlock_mappings, unlock_mappings);

bool is_same_time(const timespec& a, const timespec& b) { return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec; }

/// Many kernels stamp files with a clock that moves every few milliseconds, so a write in the tick of the last one
/// would leave no trace.
void wait_for_tick_after([[maybe_unused]] const timespec& stamp) {
#ifdef CLOCK_REALTIME_COARSE
  for (timespec now{}; clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 && is_same_time(now, stamp);) {
    std::this_thread::sleep_for(std::chrono::microseconds(250));
  }
#endif
}

}  // namespace

FilePtr File::open(const std::string& path) {
  if (path.find('\0') != std::string::npos) fail(Code::InvalidArgument, "The path ", quote(path), " has a NUL in it.");
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  Descriptor descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!descriptor) fail_file("open", path);
  return std::make_shared<File>(std::move(descriptor), path);
}

File::File(Descriptor descriptor, std::string name)
    : descriptor_(std::move(descriptor)), path_(std::move(name)), id_(os::random_id()) {
  opened_ = status();
  if (!S_ISREG(opened_.st_mode)) refuse("it is not a regular file.");
  size_ = static_cast<uint64_t>(opened_.st_size);
  wait_for_tick_after(opened_.st_mtim);
  // A write stamps the file before it changes the bytes, so one that is under way would not be noticed later.
  wait_for_writes();
}

File::~File() { ++counters().files_closed; }

std::string File::about(std::string_view name) const { return "Cannot read " + quote(name) + " from " + path_ + ": "; }

void File::check_range(uint64_t offset, uint64_t size, std::string_view what) const {
  if (offset <= size_ && size <= size_ - offset) return;
  refuse(what, " takes ", size, " bytes from byte ", offset, ", but the file has ", size_,
         ". It may be cut off; try downloading it again.");
}

void File::read(uint64_t offset, std::span<std::byte> out, std::string_view what) const {
  check_range(offset, out.size(), what);
  while (!out.empty()) {
    const ssize_t count = pread(fd(), out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_file("read", path_);
    if (count == 0) {
      check_unchanged();
      refuse("it ends at byte ", offset, ", though its size is given as ", size_, ".");
    }
    out = out.subspan(static_cast<size_t>(count));
    offset += static_cast<uint64_t>(count);
  }
  check_unchanged();
}

std::string File::read(uint64_t offset, uint64_t size, std::string_view what) const {
  check_range(offset, size, what);
  std::string bytes(size, '\0');
  read(offset, std::as_writable_bytes(std::span(bytes)), what);
  return bytes;
}

struct stat File::status() const {
  struct stat now{};
  if (fstat(fd(), &now) != 0) fail_file("inspect", path_);
  return now;
}

/// Seeking data takes the lock that a write holds, which reading does not.
void File::wait_for_writes() const { lseek(fd(), 0, SEEK_DATA); }

/// True after a write whose author put the old modification time back, as `cp -p` may. The change time also moves
/// when the file is renamed, linked, replaced, removed or given to another owner or mode, and those leave other signs.
bool File::has_only_new_change_time(const struct stat& now) const {
  if (is_same_time(now.st_ctim, opened_.st_ctim)) return false;
  if (now.st_nlink != opened_.st_nlink || now.st_mode != opened_.st_mode) return false;
  if (now.st_uid != opened_.st_uid || now.st_gid != opened_.st_gid) return false;
  struct stat named{};
  return stat(path_.c_str(), &named) == 0 && named.st_dev == now.st_dev && named.st_ino == now.st_ino;
}

void File::check_unchanged() const {
  const struct stat now = status();
  if (now.st_size == opened_.st_size && is_same_time(now.st_mtim, opened_.st_mtim)) {
    if (!has_only_new_change_time(now)) return;
    // A rename or a new mode may be half done.
    wait_for_writes();
    if (!has_only_new_change_time(status())) return;
  }
  const std::string sizes = now.st_size == opened_.st_size
                                ? ""
                                : ", from " + std::to_string(size_) + " bytes to " + std::to_string(now.st_size);
  refuse("the file changed while it was being read", sizes, ". Open it again once its writer has finished.");
}

void File::check_unshrunk() const {
  if (status().st_size < opened_.st_size) check_unchanged();
}

StoragePtr File::map(uint64_t offset, uint64_t size, bool for_peers) {
  check_range(offset, size, "a tensor");
  if (size == 0) return allocate(0);
  const auto view = [&](std::shared_ptr<Mapping> mapping) {
    return std::make_shared<MappedRange>(std::move(mapping), for_peers ? shared_from_this() : nullptr, offset, size);
  };
  {
    const std::lock_guard lock(mappings_mutex);
    for (const std::weak_ptr<Mapping>& known : mappings_) {
      if (auto mapping = known.lock(); mapping && mapping->take(offset, size)) return view(std::move(mapping));
    }
    if (auto mapping = Mapping::create(*this); mapping && mapping->take(offset, size)) {
      std::erase_if(mappings_, [](const auto& known) { return known.expired(); });
      // The oldest has most of the tensors, so it is the second that makes room.
      if (mappings_.size() == kMappingsTried) mappings_.erase(mappings_.begin() + 1);
      mappings_.push_back(mapping);
      return view(std::move(mapping));
    }
  }
  StoragePtr copy = allocate_private(size);
  read(offset, {copy->data(), size}, "a tensor");
  count_copy(size);
  return copy;
}

}  // namespace tensorspan
