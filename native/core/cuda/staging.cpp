#include "core/cuda/staging.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "core/base/error.h"
#include "core/base/process_local.h"
#include "core/base/round.h"
#include "core/cuda/constants.h"
#include "core/cuda/loader.h"
#include "core/memory/pool.h"
#include "core/memory/upkeep.h"
#include "core/os/pages.h"

namespace tensorspan::cuda {
namespace {

struct IdleBuffer {
  std::byte* data;
  int device;
  int age;
};

/// Pinning takes far longer than filling, so buffers are kept until they have been idle for a while.
struct IdleBuffers {
  std::mutex mutex;
  std::vector<IdleBuffer> list;
};

bool free_idle_buffers() {
  auto& idle = process_local<IdleBuffers>();
  const std::lock_guard lock(idle.mutex);
  for (IdleBuffer& buffer : idle.list) ++buffer.age;
  std::erase_if(idle.list, [](const IdleBuffer& buffer) {
    if (buffer.age < Pool::kIdleTrims) return false;
    release_later([buffer] {
      const ContextGuard guard(buffer.device);
      check(driver().cuMemFreeHost(buffer.data), "free pinned memory");
    });
    return true;
  });
  return !idle.list.empty();
}

std::byte* take_idle_buffer(int device) {
  auto& idle = process_local<IdleBuffers>();
  const std::lock_guard lock(idle.mutex);
  const auto found = std::ranges::find(idle.list.rbegin(), idle.list.rend(), device, &IdleBuffer::device);
  if (found == idle.list.rend()) return nullptr;
  std::byte* const data = found->data;
  idle.list.erase(std::prev(found.base()));
  return data;
}

/// Cuts `size` bytes off the front of `room`, and leaves the rest aligned for any dtype.
std::span<std::byte> take_front(std::span<std::byte>& room, size_t size) {
  const std::span<std::byte> front = room.first(size);
  room = room.subspan(round_up(size, Pool::kAlignment));
  return front;
}

}  // namespace

std::byte* StagingBuffer::get(int device) {
  if (data_ != nullptr) return data_;
  const ContextGuard guard(device);
  void* memory = take_idle_buffer(device);
  if (memory != nullptr || driver().cuMemHostAlloc(&memory, kStagingBytes, kPortable) == kSuccess) {
    pinned_by_ = device;
  } else {
    memory = std::aligned_alloc(os::page_size(), kStagingBytes);
    if (memory == nullptr) fail(Code::OutOfMemory, "Cannot allocate ", kStagingBytes, " bytes for a copy to a GPU.");
  }
  return data_ = static_cast<std::byte*>(memory);
}

StagingBuffer::~StagingBuffer() {
  if (pinned_by_ < 0) {
    std::free(data_);
  } else if (!is_forked_child()) {
    auto& idle = process_local<IdleBuffers>();
    const std::lock_guard lock(idle.mutex);
    idle.list.push_back({data_, pinned_by_, 0});
    schedule_upkeep(free_idle_buffers);
  }
}

StagingRing::StagingRing(int device) : events_{Event(device), Event(device), Event(device)}, stream_(device) {}

std::byte* StagingRing::turn() {
  if (std::exchange(has_turned_, true)) events_[slot_].record(stream_.handle());
  slot_ = (slot_ + 1) % kSlots;
  events_[slot_].wait();
  return buffers_[slot_].get(stream_.device());
}

std::span<std::byte> Uploader::next() {
  room_ = {};
  return {ring_.turn(), kStagingBytes};
}

void Uploader::send(Pointer target, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  const ContextGuard guard(ring_.stream().device());
  check(driver().cuMemcpyHtoDAsync_v2(target, bytes.data(), bytes.size(), ring_.stream().handle()), "copy to memory");
}

void Uploader::write(Pointer target, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    if (room_.empty()) room_ = next();
    const std::span<std::byte> part = take_front(room_, std::min(room_.size(), bytes.size()));
    std::memcpy(part.data(), bytes.data(), part.size());
    send(target, part);
    target += part.size();
    bytes = bytes.subspan(part.size());
  }
}

void Downloader::read(Pointer source, size_t size, const Consumer& consume) {
  for (size_t done = 0; done < size;) {
    const size_t length = std::min(size - done, kStagingBytes);
    if (room_.size() < length) {
      room_ = {ring_.turn(), kStagingBytes};
      deliver(ring_.slot());
    }
    const std::span<std::byte> part = take_front(room_, length);
    const ContextGuard guard(ring_.stream().device());
    check(driver().cuMemcpyDtoHAsync_v2(part.data(), source + done, length, ring_.stream().handle()),
          "copy from memory");
    pieces_[ring_.slot()].push_back({part, consume});
    done += length;
  }
}

void Downloader::finish() {
  ring_.stream().wait();
  for (size_t step = 1; step <= StagingRing::kSlots; ++step) deliver((ring_.slot() + step) % StagingRing::kSlots);
}

void Downloader::deliver(size_t slot) {
  for (const Piece& piece : std::exchange(pieces_[slot], {})) piece.consume(piece.bytes);
}

}  // namespace tensorspan::cuda
