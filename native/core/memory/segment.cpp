#include "core/memory/segment.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "core/base/error.h"
#include "core/base/poison.h"
#include "core/memory/counters.h"
#include "core/os/identity.h"

namespace tensorspan {
namespace {

struct Registry {
  std::mutex mutex;
  std::unordered_map<uint64_t, std::weak_ptr<Segment>> by_id;

  void add(const SegmentPtr& segment) {
    std::erase_if(by_id, [](const auto& entry) { return entry.second.expired(); });
    by_id[segment->id()] = segment;
  }
};

Descriptor create_file(Backing backing, uint64_t id) {
  if (backing == Backing::Memfd) {
    Descriptor file(memfd_create("tensorspan", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!file) fail_system("create shared memory with memfd_create (TENSORSPAN_SHM=shm uses /dev/shm instead)");
    return file;
  }
  const std::string name = "/tensorspan-" + std::to_string(id);
  Descriptor file(shm_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600));
  if (!file) fail_system("create shared memory in /dev/shm");
  shm_unlink(name.c_str());
  return file;
}

}  // namespace

Backing configured_backing() {
  const char* setting = std::getenv("TENSORSPAN_SHM");
  const std::string_view name = setting == nullptr ? "" : setting;
  if (name.empty() || name == "memfd") return Backing::Memfd;
  if (name == "shm") return Backing::Shm;
  fail(Code::InvalidArgument, "Expected TENSORSPAN_SHM to be \"memfd\" or \"shm\", but got \"", name, "\".");
}

size_t machine_memory() {
  static const size_t bytes = [] {
    struct sysinfo system{};
    sysinfo(&system);
    return (system.totalram + system.totalswap) * system.mem_unit;
  }();
  return bytes;
}

size_t page_size() {
  static const auto size = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

void fail_shm_full(size_t bytes_needed) {
  fail(Code::OutOfMemory, "Cannot allocate ", bytes_needed, " bytes: /dev/shm is full. Enlarge it (in Docker, with ",
       "--shm-size), or unset TENSORSPAN_SHM to use memory that /dev/shm does not limit.");
}

Segment::Segment(Descriptor file, uint64_t id, size_t size, bool is_own)
    : claims_(std::make_shared<Claims>(std::move(file))), id_(id), size_(size), is_own_(is_own) {
  void* base = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd(), 0);
  if (base == MAP_FAILED) {
    if (errno == ENOMEM) fail(Code::OutOfMemory, "Cannot map ", size, " bytes of shared memory. Check `ulimit -v`.");
    fail_system("map shared memory");
  }
  base_ = static_cast<std::byte*>(base);
  // A core dump would fill every hole of the file with real pages.
  madvise(base, size, MADV_DONTDUMP);
  ++counters().segments_mapped;
}

Segment::~Segment() {
  if (is_own_) unpoison(base_, size_);
  munmap(base_, size_);
  if (!fork_detector_.inherited()) ++counters().segments_unmapped;
}

SegmentPtr Segment::create(size_t size, Backing backing) {
  // Past this limit, sizing the file would raise SIGXFSZ, which ends a process that does not ignore it.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
    fail(Code::System, "Cannot size shared memory to ", size, " bytes: this process's files may have at most ",
         limit.rlim_cur, ". Raise the limit with `ulimit -f`.");
  }
  const uint64_t id = os::random_id();
  Descriptor file = create_file(backing, id);
  if (ftruncate(file.get(), static_cast<off_t>(size)) != 0) {
    fail_system("size shared memory to " + std::to_string(size) + " bytes");
  }
  // With its size sealed, no peer can make a mapped page vanish.
  if (backing == Backing::Memfd) fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
  claim_whole(file.get());
  SegmentPtr segment(new Segment(std::move(file), id, size, true));
  ++counters().segments_created;
  auto& registry = process_local<Registry>();
  const std::lock_guard lock(registry.mutex);
  registry.add(segment);
  return segment;
}

SegmentPtr Segment::open(const Descriptor& file, uint64_t id, size_t size) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) fail_system("inspect a peer's shared memory");
  if (id == 0 || size == 0 || !S_ISREG(status.st_mode) || static_cast<uint64_t>(status.st_size) < size) {
    fail(Code::Protocol, "A peer announced a segment of ", size, " bytes, but its file has ", status.st_size, ".");
  }
  auto& registry = process_local<Registry>();
  const std::lock_guard lock(registry.mutex);
  if (SegmentPtr mapped = registry.by_id[id].lock()) return mapped;
  Descriptor own = reopen(file.get());
  const bool is_reopened = static_cast<bool>(own);
  if (!is_reopened) {
    own = Descriptor(fcntl(file.get(), F_DUPFD_CLOEXEC, 0));
    if (!own) fail_system("open a peer's shared memory (`ulimit -n` may be too low)");
    // The peer has this description too, and may unlock what this process claims on it.
    claim_whole(own.get());
  }
  SegmentPtr segment(new Segment(std::move(own), id, size, false));
  segment->may_sweep_ = is_reopened;
  registry.add(segment);
  return segment;
}

SegmentPtr Segment::open(Descriptor file) {
  const off_t size = lseek(file.get(), 0, SEEK_END);
  if (size < 0) fail_system("inspect a peer's shared memory");
  return SegmentPtr(new Segment(std::move(file), 0, static_cast<size_t>(size), false));
}

bool Segment::remap(size_t offset, size_t size) {
  void* const at = base_ + offset;
  if (mmap(at, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd(), static_cast<off_t>(offset)) != at)
    return false;
  // With the same advice as its neighbours, the mapping merges with them again.
  madvise(at, size, MADV_DONTDUMP);
  return true;
}

bool Segment::reserve(size_t offset, size_t size) {
  while (fallocate(fd(), 0, static_cast<off_t>(offset), static_cast<off_t>(size)) != 0) {
    if (errno == ENOSPC || errno == ENOMEM) return false;
    if (errno != EINTR) fail_system("reserve shared memory");
  }
  return true;
}

bool Segment::discard(size_t offset, size_t size) {
  const size_t page = page_size();
  const size_t begin = (offset + page - 1) / page * page;
  const size_t end = (offset + size) / page * page;
  if (begin >= end) return true;
  constexpr int kPunch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
  return fallocate(fd(), kPunch, static_cast<off_t>(begin), static_cast<off_t>(end - begin)) == 0;
}

}  // namespace tensorspan
