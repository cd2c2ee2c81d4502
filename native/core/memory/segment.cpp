#include "core/memory/segment.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include "core/base/error.h"
#include "core/base/poison.h"
#include "core/base/round.h"
#include "core/memory/claim_counts.h"
#include "core/memory/counters.h"
#include "core/os/features.h"
#include "core/os/file_status.h"
#include "core/os/identity.h"
#include "core/os/page_hints.h"
#include "core/os/range_locks.h"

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

os::FileStatus inspect_peers_memory(const Descriptor& file) {
  const std::optional<os::FileStatus> status = os::status_of(file.get());
  if (!status) fail_system("inspect a peer's shared memory");
  return *status;
}

}  // namespace

os::Backing configured_backing() {
  const char* setting = std::getenv("TENSORSPAN_SHM");
  const std::string_view name = setting == nullptr ? "" : setting;
  if (name.empty()) return os::has(os::Feature::Memfd) ? os::Backing::Memfd : os::Backing::Shm;
  if (name == "memfd") return os::Backing::Memfd;
  if (name == "shm") return os::Backing::Shm;
  fail(Code::InvalidArgument, "Expected TENSORSPAN_SHM to be \"memfd\" or \"shm\", but got \"", name, "\".");
}

void fail_shm_full(size_t bytes_needed) {
  const char* other_way =
      os::has(os::Feature::Memfd) ? ", or unset TENSORSPAN_SHM to use memory that /dev/shm does not limit" : "";
  fail(Code::OutOfMemory, "Cannot allocate ", bytes_needed, " bytes: /dev/shm is full. Enlarge it (in Docker, with ",
       "--shm-size)", other_way, ".");
}

Segment::Segment(Descriptor file, uint64_t id, size_t size, size_t mapped_size, bool is_own)
    : claims_(std::make_shared<Claims>(std::move(file))),
      id_(id),
      size_(size),
      mapped_size_(mapped_size),
      is_own_(is_own) {
  base_ = os::map_file(fd(), 0, mapped_size, os::Writes::Shared);
  if (base_ == nullptr) {
    if (errno == ENOMEM) fail(Code::OutOfMemory, "Cannot map ", size, " bytes of shared memory. Check `ulimit -v`.");
    fail_system("map shared memory");
  }
  os::leave_out_of_core_dumps({base_, mapped_size});
  ++counters().segments_mapped;
}

Segment::~Segment() {
  if (is_own_) unpoison(base_, size_);
  os::unmap({base_, mapped_size_});
  if (!fork_detector_.inherited()) ++counters().segments_unmapped;
}

SegmentPtr Segment::create(size_t size, os::Backing backing) {
  const size_t table = claim_table_begin(size);
  const size_t end = claim_table_end(size);
  Descriptor file = os::create_shared_memory(end, backing);
  if (end > table && !os::reserve_shared_pages(file.get(), table, end - table)) fail_shm_full(end - table);
  claim_whole(file.get());
  SegmentPtr segment(new Segment(std::move(file), os::random_id(), size, end, true));
  ++counters().segments_created;
  auto& registry = process_local<Registry>();
  const std::lock_guard lock(registry.mutex);
  registry.add(segment);
  return segment;
}

SegmentPtr Segment::open(const Descriptor& file, uint64_t id, size_t size) {
  const os::FileStatus status = inspect_peers_memory(file);
  if (id == 0 || size == 0 || status.kind != os::FileStatus::Kind::Regular || status.size < size) {
    fail(Code::Protocol, "A peer announced a segment of ", size, " bytes, but its file has ", status.size, ".");
  }
  auto& registry = process_local<Registry>();
  const std::lock_guard lock(registry.mutex);
  if (SegmentPtr mapped = registry.by_id[id].lock()) return mapped;
  Descriptor own = os::open_lock_owner(file.get());
  const bool is_reopened = static_cast<bool>(own);
  if (!is_reopened) {
    own = os::duplicate(file.get());
    if (!own) fail_system("open a peer's shared memory (`ulimit -n` may be too low)");
    // The peer's descriptor has the same locks, so the peer may unlock what this process claims on it.
    claim_whole(own.get());
  }
  const size_t end = claim_table_end(size);
  SegmentPtr segment(new Segment(std::move(own), id, size, status.size >= end ? end : size, false));
  segment->sees_all_claims_ = is_reopened;
  registry.add(segment);
  return segment;
}

SegmentPtr Segment::create_reserved(size_t size) {
  const os::Backing backing = configured_backing();
  SegmentPtr segment(new Segment(os::create_shared_memory(size, backing), 0, size, size, true));
  ++counters().segments_created;
  if (backing == os::Backing::Shm && !segment->reserve(0, size)) fail_shm_full(size);
  return segment;
}

SegmentPtr Segment::open(Descriptor file) {
  const size_t size = inspect_peers_memory(file).size;
  return SegmentPtr(new Segment(std::move(file), 0, size, size, false));
}

void Segment::move_to_own_file(const SegmentPtr& segment, std::span<const std::span<const std::byte>> in_use) {
  const SegmentPtr copy = create(segment->size_, configured_backing());
  for (const std::span<const std::byte> bytes : in_use) {
    const auto offset = static_cast<size_t>(bytes.data() - segment->base_);
    const bool needs_room = configured_backing() == os::Backing::Shm;
    if (needs_room && !copy->reserve(offset, bytes.size())) fail_shm_full(bytes.size());
    std::memcpy(copy->base_ + offset, bytes.data(), bytes.size());
  }
  std::swap(segment->claims_, copy->claims_);
  segment->id_ = copy->id_;
  if (!segment->remap(0, segment->mapped_size_)) fail_system("map shared memory");
  ++counters().segments_mapped;
  auto& registry = process_local<Registry>();
  const std::lock_guard lock(registry.mutex);
  registry.add(segment);
}

bool Segment::remap(size_t offset, size_t size) {
  if (os::map_file(fd(), offset, size, os::Writes::Shared, base_ + offset) == nullptr) return false;
  // With the same advice as its neighbours, the mapping merges with them again.
  os::leave_out_of_core_dumps({base_ + offset, size});
  return true;
}

bool Segment::reserve(size_t offset, size_t size) { return os::reserve_shared_pages(fd(), offset, size); }

bool Segment::discard(size_t offset, size_t size) {
  const size_t begin = round_up(offset, os::page_size());
  const size_t end = (offset + size) / os::page_size() * os::page_size();
  return begin >= end || os::release_shared_pages(fd(), begin, end - begin);
}

}  // namespace tensorspan
