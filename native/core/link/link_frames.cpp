// The half of `Link` that turns tensors into frames and back. link.cpp has its lifetime and its socket.
#include <cstring>

#include "core/file/mapping.h"
#include "core/link/bequests.h"
#include "core/link/link.h"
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

template <typename T>
void read(std::span<const std::byte>& in, std::span<T> values) {
  if (in.size() < values.size_bytes()) fail(Code::Protocol, "Received a frame that ends inside its tensor records.");
  if (!values.empty()) std::memcpy(values.data(), in.data(), values.size_bytes());
  in = in.subspan(values.size_bytes());
}

}  // namespace

void Link::announce(const std::shared_ptr<void>& owner, const wire::Notice& notice, int fd) {
  const std::lock_guard lock(announce_mutex_);
  if (announced_.contains(notice.segment)) return;
  socket_.send({&notice, 1}, fd);
  announced_.emplace(notice.segment, Announced{owner, nullptr});
}

void Link::announce_snapshots(const SegmentPtr& segment) {
  if (const std::lock_guard lock(announce_mutex_); announced_.contains(segment->id())) return;
  const Descriptor own = open_for_borrower(*segment, borrower_id_);
  announce(segment, {wire::NoticeKind::Announce, segment->id(), 0, segment->size(), wire::kMadeBySender},
           own ? own.get() : segment->fd());
}

/// The peer may outlive this process, so it gets a description of its own, on which each block is claimed for it.
void Link::pass_on(Block& block) {
  const SegmentPtr& segment = block.segment();
  const std::lock_guard lock(announce_mutex_);
  auto entry = announced_.find(segment->id());
  if (entry == announced_.end()) {
    Descriptor file = reopen(segment->fd());
    const auto claims = file ? std::make_shared<Claims>(std::move(file)) : segment->claims();
    const wire::Notice notice{wire::NoticeKind::Announce, segment->id(), 0, segment->size(), wire::kForwarded};
    socket_.send({&notice, 1}, claims->fd());
    entry = announced_.emplace(segment->id(), Announced{segment, claims}).first;
  }
  // The segment may have been unmapped and mapped again, and must then not be retired.
  entry->second.owner = segment;
  block.claim(entry->second.claims ? entry->second.claims : segment->claims());
}

void Link::announce_source(Storage& storage) {
  constexpr auto kAnnounce = wire::NoticeKind::Announce;
  if (const Storage* unchanged = storage.as_unchanged_file()) {
    if (const auto* snapshot = dynamic_cast<const Snapshot*>(unchanged)) {
      return announce_snapshots(snapshot->pages()->segment());
    }
    const FilePtr& file = static_cast<const MappedRange*>(unchanged)->file();
    return announce(file, {kAnnounce, file->id(), 0, file->size(), wire::kFile}, file->fd());
  }
  Block* block = storage.as_block();
  if (block == nullptr) fail(Code::InvalidArgument, "Only a shared tensor can go in a frame.");
  if (const SegmentPtr& segment = block->segment(); segment && Borrowing::from(*block, *debts_) == nullptr) {
    if (peer_pid_ && !segment->is_own()) return pass_on(*block);
    const wire::Origin origin = segment->is_own() ? wire::kMadeBySender : wire::kForwarded;
    announce(segment, {kAnnounce, segment->id(), 0, segment->size(), origin}, segment->fd());
  }
}

DeviceLink::Place Link::prepare_device(cuda::DeviceStorage& storage) {
  const DeviceLink::Place place = devices_->prepare(storage, socket_);
  if (peer_pid_ && Borrowing::from(storage, *debts_) == nullptr) Borrowing::pass_on(storage, *peer_pid_, false);
  return place;
}

/// False for a block of the peer's own, which is returned instead.
bool Link::take_hold(const StoragePtr& block, const wire::TensorRecord& record) {
  if (Borrowing* borrowed = Borrowing::from(*block, *debts_)) {
    borrowed->add_return();
    return false;
  }
  loans_.lend(record.segment, record.block_offset, block);
  return true;
}

/// Says in `record` where the storage is, and takes any hold that this calls for.
void Link::locate(const StoragePtr& storage, wire::TensorRecord& record,
                  std::unordered_map<const Storage*, uint32_t>& aliases) {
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
void Link::collect_retired(std::vector<wire::Notice>& notices) {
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

void Link::pack(std::vector<Tensor> tensors, size_t body_size, std::vector<std::byte>& head) {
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
  std::unordered_map<const Storage*, uint32_t> aliases;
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
    debts_->take(notices, kNoticesPerFrame);
    collect_retired(notices);
  }
  append(head, std::span(notices));
  const wire::FrameHeader header{static_cast<uint32_t>(head.size()), tensor_count};
  std::memcpy(head.data(), &header, sizeof header);
}

Link::Received Link::unpack(std::span<const std::byte> frame) {
  wire::FrameHeader header{};
  if (frame.size() >= sizeof header) std::memcpy(&header, frame.data(), sizeof header);
  if (header.body_offset < sizeof header || header.body_offset > frame.size()) {
    fail(Code::Protocol, "Received a frame of ", frame.size(), " bytes whose body starts at ", header.body_offset, ".");
  }
  Received received;
  received.body = frame.subspan(header.body_offset);
  auto records = frame.subspan(sizeof header, header.body_offset - sizeof header);
  MappedAliases aliases;
  for (uint32_t i = 0; i < header.tensor_count; ++i) read_tensor(records, received, aliases);
  if (received.refusal) received.tensors.clear();
  while (!records.empty()) {
    wire::Notice notice{};
    read(records, std::span(&notice, 1));
    receive(notice, {});
  }
  return received;
}

/// Goes on past a bad record, so that the holds of the good ones are taken, and then released.
void Link::read_tensor(std::span<const std::byte>& records, Received& received, MappedAliases& aliases) {
  wire::TensorRecord record{};
  read(records, std::span(&record, 1));
  Dims shape(record.rank);
  Dims strides(record.rank);
  read(records, std::span(shape));
  read(records, std::span(strides));
  const bool is_on_device = record.source == wire::Source::DeviceLent || record.source == wire::Source::DeviceReturned;
  wire::DeviceTrailer trailer;
  if (is_on_device) read(records, std::span(&trailer, 1));
  try {
    StoragePtr block = is_on_device                              ? resolve_on_device(record, trailer)
                       : record.source == wire::Source::File     ? map_file(record, aliases)
                       : record.source == wire::Source::Snapshot ? view_snapshot(record, aliases)
                                                                 : resolve(record);
    if (record.dtype >= dtypes().size()) fail(Code::Protocol, "its dtype, ", int{record.dtype}, ", is unknown.");
    received.tensors.emplace_back(std::move(block), static_cast<DType>(record.dtype), std::move(shape),
                                  std::move(strides), record.offset);
  } catch (const Error& error) {
    if (received.refusal) return;
    const Code code = error.code();
    if (is_on_device && (code == Code::NoDevice || code == Code::Cuda || code == Code::OutOfMemory)) {
      received.refusal = error;
    } else {
      received.refusal.emplace(Code::Protocol, std::string("Received a bad tensor: ") + error.what());
    }
  }
}

StoragePtr Link::take_return(const wire::TensorRecord& record) {
  StoragePtr block = loans_.take_return(record.segment, record.block_offset);
  if ((block->device() == kHost) != (record.source == wire::Source::Returned)) {
    fail(Code::Protocol, "it returns a block as another kind of memory than was lent.");
  }
  return block;
}

StoragePtr Link::resolve_on_device(const wire::TensorRecord& record, const wire::DeviceTrailer& trailer) {
  if (record.segment == 0) return cuda::allocate_on(DeviceLink::find_device(trailer), 0);
  if (record.source == wire::Source::DeviceReturned) return take_return(record);
  try {
    if (!devices_->knows(record.segment)) drain();
    return devices_->borrow(record, trailer);
  } catch (const Error&) {
    debts_->add({wire::NoticeKind::Release, record.segment, record.block_offset, 1, 0});
    throw;
  }
}

StoragePtr Link::resolve(const wire::TensorRecord& record) {
  if (record.segment == 0) return Block::empty();
  if (record.source == wire::Source::Returned) return take_return(record);

  const auto give_up_hold = [&] {
    debts_->add({wire::NoticeKind::Release, record.segment, record.block_offset, 1, 0});
  };
  try {
    const SegmentPtr segment = find_segment(record.segment).segment;
    const bool is_lent = record.source == wire::Source::Lent || record.source == wire::Source::Snapshot;
    if (!segment || !is_lent) fail(Code::Protocol, "it is of no known kind.");
    const uint64_t offset = record.block_offset;
    const uint64_t size = record.block_size;
    if (size == 0 || offset > segment->size() || size > segment->size() - offset) {
      fail(Code::Protocol, "its ", size, " bytes at ", offset, " lie outside its segment of ", segment->size(), ".");
    }
    BlockPtr block = find_block(segment->base() + offset, 1);
    if (!block && !segment->is_own()) return Block::make<BorrowedBlock>(segment, offset, size, debts_);
    if (!block || block->offset() != offset || block->size() != size) {
      fail(Code::Protocol, "its ", size, " bytes at ", offset, " are not a block of its segment.");
    }
    if (Borrowing* borrowed = Borrowing::from(*block, *debts_)) {
      borrowed->add_hold();
    } else {
      give_up_hold();
    }
    return block;
  } catch (const Error&) {
    give_up_hold();
    throw;
  }
}

StoragePtr Link::map_file(const wire::TensorRecord& record, MappedAliases& aliases) {
  StoragePtr& storage = aliases[record.alias];
  if (storage) return storage;
  const FilePtr file = find_segment(record.segment).file;
  if (!file) fail(Code::Protocol, "its segment is not a file.");
  file->check_unshrunk();
  return storage = file->map(record.block_offset, record.block_size, false);
}

StoragePtr Link::view_snapshot(const wire::TensorRecord& record, MappedAliases& aliases) {
  if (record.segment == 0) return Block::empty();
  // Each record takes a hold, even where the mapping exists.
  const auto block = std::static_pointer_cast<Block>(resolve(record));
  StoragePtr& storage = aliases[record.alias];
  return storage ? storage : storage = map_snapshot(block);
}

Link::PeerSegment Link::find_segment(uint64_t id) {
  for (bool drained = false;; drained = true) {
    {
      const std::lock_guard lock(segments_mutex_);
      if (const auto entry = peer_segments_.find(id); entry != peer_segments_.end()) {
        if (entry->second.segment || entry->second.file) return entry->second;
        fail(Code::Protocol, "its segment could not be mapped. ", entry->second.failure);
      }
    }
    if (drained) fail(Code::Protocol, "its segment was never announced.");
    // The announcement was written before the frame, so it is in the socket or being handled.
    drain();
  }
}

}  // namespace tensorspan
