#include "core/link/frame_writer.h"

#include <cstring>

#include "core/base/error.h"
#include "core/file/mapping.h"
#include "core/memory/counters.h"
#include "core/memory/snapshot.h"

namespace tensorspan {
namespace {

constexpr size_t kNoticesPerFrame = 4096;

template <typename T>
void append(std::vector<std::byte>& out, std::span<T> values) {
  const auto bytes = std::as_bytes(values);
  out.insert(out.end(), bytes.begin(), bytes.end());
}

}  // namespace

void FrameWriter::announce(const std::shared_ptr<void>& owner, const wire::Notice& notice, int fd) {
  const std::lock_guard lock(announce_mutex_);
  if (announced_.contains(notice.segment)) return;
  socket_.send({&notice, 1}, fd);
  announced_.emplace(notice.segment, Announced{owner, nullptr});
}

void FrameWriter::announce_snapshots(const SegmentPtr& segment) {
  if (const std::lock_guard lock(announce_mutex_); announced_.contains(segment->id())) return;
  const Descriptor own = open_for_borrower(*segment, borrower_id_);
  announce(segment, {wire::NoticeKind::Announce, segment->id(), 0, segment->size(), wire::kMadeBySender},
           own ? own.get() : segment->fd());
}

/// The peer may outlive this process, so it gets a description of its own, on which this process claims each block.
void FrameWriter::pass_on(Block& block) {
  const SegmentPtr& segment = block.segment();
  const std::lock_guard lock(announce_mutex_);
  auto entry = announced_.find(segment->id());
  if (entry == announced_.end()) {
    const auto claims = Claims::open_for_peer(*segment);
    const wire::Notice notice{wire::NoticeKind::Announce, segment->id(), 0, segment->size(), wire::kForwarded};
    socket_.send({&notice, 1}, claims->fd());
    entry = announced_.emplace(segment->id(), Announced{segment, claims}).first;
  }
  // The segment may have been unmapped and mapped again, and must then not be retired.
  entry->second.owner = segment;
  block.claim(entry->second.claims ? entry->second.claims : segment->claims());
}

void FrameWriter::announce_source(Storage& storage) {
  constexpr auto kAnnounce = wire::NoticeKind::Announce;
  if (const Storage* unchanged = storage.as_unchanged_file()) {
    if (const auto* snapshot = dynamic_cast<const Snapshot*>(unchanged)) {
      return announce_snapshots(snapshot->pages()->segment());
    }
    const LocalFilePtr& file = static_cast<const MappedRange*>(unchanged)->file();
    return announce(file, {kAnnounce, file->id(), 0, file->size(), wire::kFile}, file->fd());
  }
  Block* block = storage.as_block();
  if (block == nullptr) fail(Code::InvalidArgument, "Only a shared tensor can go in a frame.");
  if (const SegmentPtr& segment = block->segment(); segment && Borrowing::from(*block, pending_) == nullptr) {
    if (outliving_peer_ && !segment->is_own()) return pass_on(*block);
    const wire::Origin origin = segment->is_own() ? wire::kMadeBySender : wire::kForwarded;
    announce(segment, {kAnnounce, segment->id(), 0, segment->size(), origin}, segment->fd());
  }
}

DeviceLink::Place FrameWriter::prepare_device(cuda::DeviceStorage& storage) {
  const DeviceLink::Place place = devices_.prepare(storage, socket_);
  if (outliving_peer_ && Borrowing::from(storage, pending_) == nullptr)
    Borrowing::pass_on(storage, *outliving_peer_, false);
  return place;
}

/// Returns false for a block that was borrowed from the peer, which is returned to it instead of lent.
bool FrameWriter::take_hold(const StoragePtr& block, const wire::TensorRecord& record) {
  if (Borrowing* borrowed = Borrowing::from(*block, pending_)) {
    borrowed->add_return();
    return false;
  }
  loans_.lend(record.segment, record.block_offset, block);
  return true;
}

/// Says in `record` where the storage is, and takes any hold that this calls for.
void FrameWriter::locate(const StoragePtr& storage, wire::TensorRecord& record, Aliases& aliases) {
  Block* block = storage->as_block();
  const auto alias_of = [&](const Storage* memory) {
    return aliases.try_emplace(memory, static_cast<uint32_t>(aliases.size())).first->second;
  };
  if (auto* snapshot = block == nullptr ? dynamic_cast<Snapshot*>(storage.get()) : nullptr) {
    const auto& pages = snapshot->pages();
    snapshot->mark_lent();
    record.source = wire::Source::Snapshot;
    record.segment = pages->segment()->id();
    record.block_offset = pages->offset();
    record.block_size = pages->size();
    record.offset += snapshot->data() - pages->data();
    record.alias = alias_of(pages.get());
    loans_.lend(record.segment, record.block_offset, pages);
  } else if (block == nullptr) {
    const auto& range = static_cast<const MappedRange&>(*storage);
    record.source = wire::Source::File;
    record.segment = range.file()->id();
    record.block_offset = range.offset();
    record.alias = alias_of(storage.get());
  } else if (block->segment()) {
    record.segment = block->segment()->id();
    record.block_offset = block->offset();
    if (!take_hold(storage, record)) record.source = wire::Source::Returned;
  }
}

/// A segment has no pages left by the time it is unmapped, so telling the peer can wait for the next frame.
void FrameWriter::collect_retired(std::vector<wire::Notice>& notices) {
  const uint64_t closed = counters().segments_unmapped + counters().files_closed;
  if (sources_closed_.load(std::memory_order_relaxed) == closed) return;
  const std::lock_guard lock(announce_mutex_);
  sources_closed_ = closed;
  std::erase_if(announced_, [&](const auto& entry) {
    if (!entry.second.owner.expired()) return false;
    notices.push_back({wire::NoticeKind::Retire, entry.first, 0, 0, 0});
    return true;
  });
}

void FrameWriter::pack(std::vector<Tensor> tensors, size_t body_size, std::vector<std::byte>& head) {
  // All that can fail comes before the first hold is taken.
  size_t size = sizeof(wire::FrameHeader) + body_size;
  std::vector<DeviceLink::Place> places;
  for (const Tensor& tensor : tensors) {
    size += sizeof(wire::TensorRecord) + 2 * sizeof(int64_t) * tensor.rank();
    if (cuda::DeviceStorage* on_device = cuda::as_device_storage(*tensor.storage())) {
      size += sizeof(wire::DeviceTrailer);
      places.push_back(prepare_device(*on_device));
    } else {
      announce_source(*tensor.storage());
    }
  }
  if (size > wire::kMaxFrame) {
    fail(Code::TooLarge, "A message has at most ", wire::kMaxFrame, " bytes; this one has ", size,
         ". Pass bulk data as a tensor.");
  }

  head.resize(sizeof(wire::FrameHeader));
  Aliases aliases;
  auto place = places.begin();
  for (const Tensor& tensor : tensors) {
    wire::TensorRecord record{};
    record.dtype = static_cast<uint8_t>(tensor.dtype());
    record.rank = static_cast<uint8_t>(tensor.rank());
    record.offset = tensor.offset();
    record.block_size = tensor.storage()->size();
    if (tensor.device() == kHost) {
      locate(tensor.storage(), record, aliases);
    } else {
      record.segment = place->segment;
      record.block_offset = place->offset;
      const bool is_lent = record.segment == 0 || take_hold(tensor.storage(), record);
      record.source = is_lent ? wire::Source::DeviceLent : wire::Source::DeviceReturned;
    }
    append(head, std::span(&record, 1));
    append(head, std::span(tensor.shape()));
    append(head, std::span(tensor.strides()));
    if (tensor.device() != kHost) append(head, std::span(&place++->trailer, 1));
  }
  const auto tensor_count = static_cast<uint32_t>(tensors.size());
  // Dropping them first lets the release of a call's arguments ride on its own reply.
  tensors.clear();

  thread_local std::vector<wire::Notice> notices;
  notices.clear();
  if (const size_t room = (wire::kMaxFrame - size) / sizeof(wire::Notice); room >= 2 * kNoticesPerFrame) {
    pending_.take(notices, kNoticesPerFrame);
    collect_retired(notices);
  }
  append(head, std::span(notices));
  const wire::FrameHeader header{static_cast<uint32_t>(head.size()), tensor_count};
  std::memcpy(head.data(), &header, sizeof header);
}

}  // namespace tensorspan
