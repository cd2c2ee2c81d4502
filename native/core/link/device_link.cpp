#include "core/link/device_link.h"

#include <algorithm>
#include <cstring>
#include <typeinfo>

#include "core/base/error.h"
#include "core/cuda/context.h"
#include "core/cuda/device.h"

namespace tensorspan {

/// A peer's device memory: a range of a segment, or of an allocation that legacy IPC has mapped.
class BorrowedDeviceBlock final : public cuda::DeviceStorage, public Borrowing {
 public:
  BorrowedDeviceBlock(std::shared_ptr<DeviceLink> link, const wire::TensorRecord& record,
                      cuda::DeviceSegmentPtr segment)
      : DeviceStorage(std::move(segment), record.block_offset, record.block_size),
        Borrowing(link->pending_, record.segment, record.block_offset),
        link_(std::move(link)) {
    enlist();
  }

  BorrowedDeviceBlock(std::shared_ptr<DeviceLink> link, const wire::TensorRecord& record, int device,
                      std::shared_ptr<cuda::IpcMapping> mapping)
      : DeviceStorage(device, mapping->base() + (record.block_offset - mapping->allocation().base), record.block_size),
        Borrowing(link->pending_, record.segment, record.block_offset),
        link_(std::move(link)),
        mapping_(std::move(mapping)) {
    enlist();
  }

  ~BorrowedDeviceBlock() override {
    if (is_inherited()) return;
    {
      const std::lock_guard lock(link_->mutex_);
      link_->borrowed_.erase(this);
    }
    if (!mapping_) {
      link_->pending_->add(last_notice());
      return;
    }
    // The exporter may free the allocation as soon as it gets the release, and must not while it is mapped.
    cuda::release_later([mapping = std::move(mapping_), pending = link_->pending_, notice = last_notice()]() mutable {
      mapping.reset();
      pending->add(notice);
    });
  }

  const cuda::IpcMapping* mapping() const { return mapping_.get(); }

  void check_not_lost() const override {
    if (mapping_) mapping_->check_not_lost();
  }

 private:
  void enlist() {
    mark_lent();
    const std::lock_guard lock(link_->mutex_);
    link_->borrowed_.insert(this);
  }

  std::shared_ptr<DeviceLink> link_;
  std::shared_ptr<cuda::IpcMapping> mapping_;
};

namespace {

const cuda::IpcMapping* mapping_of(Storage& storage) {
  return typeid(storage) == typeid(BorrowedDeviceBlock) ? static_cast<BorrowedDeviceBlock&>(storage).mapping()
                                                        : nullptr;
}

void check_inside(const wire::TensorRecord& record, uint64_t start, uint64_t size) {
  const uint64_t offset = record.block_offset - start;
  if (record.block_size == 0 || record.block_offset < start || offset > size || record.block_size > size - offset) {
    fail(Code::Protocol, "its ", record.block_size, " bytes at ", record.block_offset,
         " lie outside its device memory of ", size, ".");
  }
}

}  // namespace

bool ends_with_this_process(Storage& storage) {
  const cuda::DeviceStorage* on_device = cuda::as_device_storage(storage);
  return on_device != nullptr && mapping_of(storage) == nullptr &&
         !(on_device->segment() && on_device->segment()->has_descriptor());
}

/// A peer's mapping keeps a whole segment on the device, so the peer is told at once when it ends here.
template <typename Owner, typename GetDescriptor>
void DeviceLink::announce(const std::shared_ptr<Owner>& owner, wire::Origin kind, uint64_t size, NoticeSocket& socket,
                          GetDescriptor descriptor) {
  const std::lock_guard announcing(announce_mutex_);
  const uint64_t id = owner->id();
  uint64_t serial = 0;
  {
    const std::lock_guard lock(mutex_);
    if (const auto entry = announced_.find(id); entry != announced_.end() && !entry->second.owner.expired()) return;
    serial = ++last_serial_;
  }
  const wire::Notice notice{wire::NoticeKind::Announce, id, serial, size, kind};
  socket.send({&notice, 1}, descriptor());
  owner->dependents.add({nullptr, [link = weak_from_this(), id, serial, fork_detector = ForkDetector()](void*) {
                           if (const auto alive = link.lock(); alive && !fork_detector.inherited())
                             alive->retire(id, serial);
                         }});
  const std::lock_guard lock(mutex_);
  announced_[id] = {owner, serial};
}

void DeviceLink::retire(uint64_t segment, uint64_t serial) {
  pending_->add({wire::NoticeKind::Retire, segment, serial, 0, 0});
  const std::lock_guard lock(mutex_);
  if (const auto entry = announced_.find(segment); entry != announced_.end() && entry->second.serial == serial) {
    announced_.erase(entry);
  }
}

DeviceLink::Place DeviceLink::prepare(cuda::DeviceStorage& storage, NoticeSocket& socket) {
  cuda::check_not_poisoned(storage.device());
  storage.check_not_lost();
  Place place;
  std::ranges::copy(cuda::device_info(storage.device()).uuid, place.trailer.uuid);
  if (storage.size() == 0) return place;
  storage.mark_lent();
  const bool is_returned = Borrowing::from(storage, *pending_) != nullptr;

  if (const cuda::DeviceSegmentPtr& segment = storage.segment(); segment && segment->has_descriptor()) {
    place.segment = segment->id();
    place.offset = storage.offset();
    Descriptor file;
    const auto open_file = [&] { return (file = segment->descriptor()).get(); };
    if (!is_returned) announce(segment, wire::kDeviceSegment, segment->size(), socket, open_file);
    return place;
  }

  const cuda::IpcMapping* mapping = mapping_of(storage);
  const auto allocation =
      mapping ? mapping->allocation() : cuda::export_allocation(storage.device(), storage.address(), storage.size());
  if (!allocation) fail(Code::Cuda, "Cannot share device memory with another process: the driver has no IPC here.");
  const cuda::ExporterPtr& exporter = mapping ? mapping->exporter() : cuda::Exporter::self();
  place.segment = exporter->id();
  place.offset = mapping ? allocation->base + (storage.address() - mapping->base()) : storage.address();
  place.trailer.allocation_base = allocation->base;
  place.trailer.allocation_size = allocation->size;
  std::memcpy(place.trailer.ipc_handle, allocation->handle.bytes, sizeof place.trailer.ipc_handle);
  if (!is_returned) announce(exporter, wire::kExporter, 0, socket, [&] { return exporter->exit_pipe(); });
  return place;
}

void DeviceLink::receive_announcement(const wire::Notice& notice, Descriptor attachment) {
  auto entry = std::make_shared<PeerSegment>();
  entry->announcement = notice;
  if (notice.extra == wire::kExporter && attachment) {
    entry->exporter = cuda::Exporter::open(std::move(attachment), notice.segment);
  } else {
    entry->file = std::move(attachment);
  }
  const std::lock_guard lock(mutex_);
  peer_segments_[notice.segment].swap(entry);
}

void DeviceLink::receive_retirement(const wire::Notice& notice) {
  std::shared_ptr<PeerSegment> retired;
  const std::lock_guard lock(mutex_);
  const auto entry = peer_segments_.find(notice.segment);
  // A later announcement of the same segment may have overtaken this notice.
  if (entry == peer_segments_.end() || entry->second->announcement.block_offset != notice.block_offset) return;
  retired = std::move(entry->second);
  peer_segments_.erase(entry);
}

bool DeviceLink::knows(uint64_t segment) {
  const std::lock_guard lock(mutex_);
  return peer_segments_.contains(segment);
}

void DeviceLink::close() {
  decltype(peer_segments_) forgotten;
  const std::lock_guard lock(mutex_);
  forgotten.swap(peer_segments_);
}

int DeviceLink::find_device(const wire::DeviceTrailer& trailer) {
  cuda::Uuid uuid;
  std::ranges::copy(trailer.uuid, uuid.begin());
  if (const auto device = cuda::find_device(uuid)) return *device;
  const cuda::Survey found = cuda::survey();
  fail(Code::NoDevice, "A tensor is on a GPU that the receiving process (", os::process_id(), ") cannot see. ",
       found.devices.empty() ? found.reason + " " : "",
       "Check its CUDA_VISIBLE_DEVICES, or move the tensor to the CPU first.");
}

std::shared_ptr<DeviceLink::PeerSegment> DeviceLink::open_segment(uint64_t id, int device) {
  std::shared_ptr<PeerSegment> entry;
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = peer_segments_.find(id); found != peer_segments_.end()) entry = found->second;
  }
  if (!entry) fail(Code::Protocol, "its device memory was never announced.");
  const std::lock_guard opening(open_mutex_);
  if (entry->segment || entry->exporter) return entry;
  // The entry keeps its descriptor until the mapping has worked, so that a later record can try again.
  Descriptor file = os::duplicate(entry->file.get());
  if (!file) fail(Code::Protocol, "its device memory has no descriptor; `ulimit -n` may be too low.");
  entry->segment = cuda::DeviceSegment::open(device, std::move(file), id, entry->announcement.amount);
  entry->file.reset();
  return entry;
}

StoragePtr DeviceLink::borrow(const wire::TensorRecord& record, const wire::DeviceTrailer& trailer) {
  const int device = find_device(trailer);
  cuda::check_not_poisoned(device);
  const auto source = open_segment(record.segment, device);
  const bool is_own = source->segment ? source->segment->is_own() : source->exporter->is_self();
  std::shared_ptr<cuda::IpcMapping> mapping;
  cuda::Pointer address = record.block_offset;
  if (source->segment) {
    check_inside(record, 0, source->segment->size());
    address += source->segment->base();
  } else if (!is_own) {
    cuda::IpcAllocation allocation{{}, trailer.allocation_base, trailer.allocation_size};
    std::memcpy(allocation.handle.bytes, trailer.ipc_handle, sizeof trailer.ipc_handle);
    check_inside(record, allocation.base, allocation.size);
    mapping = cuda::IpcMapping::open(device, source->exporter, allocation);
    mapping->check_not_lost();
    check_inside(record, mapping->allocation().base, mapping->allocation().size);
    address += mapping->base() - allocation.base;
  }

  const cuda::DeviceStoragePtr known = cuda::find_storage(address, 1);
  if (!known && !is_own) {
    using Borrowed = BorrowedDeviceBlock;
    return mapping ? cuda::DeviceStorage::make<Borrowed>(shared_from_this(), record, device, std::move(mapping))
                   : cuda::DeviceStorage::make<Borrowed>(shared_from_this(), record, source->segment);
  }
  if (!known || !known->is_lent() || known->address() != address || known->size() != record.block_size) {
    fail(Code::Protocol, "its ", record.block_size, " bytes at ", record.block_offset,
         " are not a block of its device.");
  }
  if (Borrowing* borrowed = Borrowing::from(*known, *pending_)) {
    borrowed->add_hold();
  } else {
    pending_->add({wire::NoticeKind::Release, record.segment, record.block_offset, 1, 0});
  }
  return known;
}

void DeviceLink::keep_all() {
  const std::lock_guard lock(mutex_);
  for (BorrowedDeviceBlock* block : borrowed_) block->keep();
}

bool DeviceLink::borrows_exported_memory() {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(borrowed_, [](const BorrowedDeviceBlock* block) { return block->mapping() != nullptr; });
}

}  // namespace tensorspan
