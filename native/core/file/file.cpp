#include "core/file/file.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include <cerrno>
#include <mutex>

#include "core/file/mapping.h"
#include "core/memory/counters.h"
#include "core/memory/private.h"
#include "core/memory/segment.h"
#include "core/memory/stats.h"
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

}  // namespace

FilePtr File::open(const std::string& path) {
  if (path.find('\0') != std::string::npos) fail(Code::InvalidArgument, "The path ", quote(path), " has a NUL in it.");
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  Descriptor descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!descriptor) fail_file("open", path);
  return std::make_shared<File>(std::move(descriptor), path);
}

File::File(Descriptor descriptor, std::string name)
    : descriptor_(std::move(descriptor)), path_(std::move(name)), id_(random_id()) {
  struct stat status{};
  if (fstat(fd(), &status) != 0) fail_file("inspect", path_);
  if (!S_ISREG(status.st_mode)) refuse("it is not a regular file.");
  size_ = static_cast<uint64_t>(status.st_size);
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
    if (count == 0) refuse("it has shrunk to ", offset, " bytes or fewer since it was opened.");
    out = out.subspan(static_cast<size_t>(count));
    offset += static_cast<uint64_t>(count);
  }
}

std::string File::read(uint64_t offset, uint64_t size, std::string_view what) const {
  check_range(offset, size, what);
  std::string bytes(size, '\0');
  read(offset, std::as_writable_bytes(std::span(bytes)), what);
  return bytes;
}

void File::check_unshrunk() const {
  struct stat status{};
  if (fstat(fd(), &status) == 0 && static_cast<uint64_t>(status.st_size) < size_) {
    refuse("it has shrunk from ", size_, " bytes to ", status.st_size, " since it was opened.");
  }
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
