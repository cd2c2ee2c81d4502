#include "core/link/frame_reader.h"

#include <cstring>

#include "core/file/mapping.h"
#include "core/memory/snapshot.h"

namespace tensorspan {
namespace {

template <typename T>
void read(std::span<const std::byte>& in, std::span<T> values) {
  if (in.size() < values.size_bytes()) fail(Code::Protocol, "Received a frame that ends inside its tensor records.");
  if (!values.empty()) std::memcpy(values.data(), in.data(), values.size_bytes());
  in = in.subspan(values.size_bytes());
}

}  // namespace

FrameReader::Received FrameReader::unpack(std::span<const std::byte> frame) {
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
    take_notice_(notice);
  }
  return received;
}

/// A bad record does not stop the reading, since the holds of the good records must be taken and then released.
void FrameReader::read_tensor(std::span<const std::byte>& records, Received& received, MappedAliases& aliases) {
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

StoragePtr FrameReader::take_return(const wire::TensorRecord& record) {
  StoragePtr block = loans_.take_return(record.segment, record.block_offset);
  if ((block->device() == kHost) != (record.source == wire::Source::Returned)) {
    fail(Code::Protocol, "it returns a block as another kind of memory than was lent.");
  }
  return block;
}

StoragePtr FrameReader::resolve_on_device(const wire::TensorRecord& record, const wire::DeviceTrailer& trailer) {
  if (record.segment == 0) return cuda::allocate_on(DeviceLink::find_device(trailer), 0);
  if (record.source == wire::Source::DeviceReturned) return take_return(record);
  try {
    if (!devices_.knows(record.segment)) drain_socket_();
    return devices_.borrow(record, trailer);
  } catch (const Error&) {
    pending_->add({wire::NoticeKind::Release, record.segment, record.block_offset, 1, 0});
    throw;
  }
}

StoragePtr FrameReader::resolve(const wire::TensorRecord& record) {
  if (record.segment == 0) return Block::empty();
  if (record.source == wire::Source::Returned) return take_return(record);

  const auto give_up_hold = [&] {
    pending_->add({wire::NoticeKind::Release, record.segment, record.block_offset, 1, 0});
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
    if (!block && !segment->is_own()) return Block::make<BorrowedBlock>(segment, offset, size, pending_);
    if (!block || block->offset() != offset || block->size() != size) {
      fail(Code::Protocol, "its ", size, " bytes at ", offset, " are not a block of its segment.");
    }
    if (Borrowing* borrowed = Borrowing::from(*block, *pending_)) {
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

StoragePtr FrameReader::map_file(const wire::TensorRecord& record, MappedAliases& aliases) {
  StoragePtr& storage = aliases[record.alias];
  if (storage) return storage;
  const LocalFilePtr file = find_segment(record.segment).file;
  if (!file) fail(Code::Protocol, "its segment is not a file.");
  file->check_unshrunk();
  return storage = file->map(record.block_offset, record.block_size, false);
}

StoragePtr FrameReader::view_snapshot(const wire::TensorRecord& record, MappedAliases& aliases) {
  if (record.segment == 0) return Block::empty();
  // Each record takes a hold, even where the mapping exists.
  const auto block = std::static_pointer_cast<Block>(resolve(record));
  StoragePtr& storage = aliases[record.alias];
  return storage ? storage : storage = map_snapshot(block);
}

PeerSegments::Source FrameReader::find_segment(uint64_t id) {
  if (auto source = segments_.find(id)) return std::move(*source);
  // The peer wrote the announcement before the frame, so it is in the socket, or the link's thread is handling it.
  drain_socket_();
  if (auto source = segments_.find(id)) return std::move(*source);
  fail(Code::Protocol, "its segment was never announced.");
}

}  // namespace tensorspan
