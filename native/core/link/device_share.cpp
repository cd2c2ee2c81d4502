#include "core/link/device_share.h"

#include <algorithm>

#include "core/cuda/foreign.h"
#include "core/cuda/ipc.h"
#include "core/cuda/transfer.h"

namespace tensorspan {
namespace {

/// That of the widest dtype. Allocations start on a multiple of it, so rounding an address down stays inside one.
constexpr cuda::Pointer kAlignment = 16;

struct DeviceValue {
  Tensor* tensor;
  int device;
  cuda::Pointer begin;
  cuda::Pointer end;
};

DeviceValue locate_on_device(Tensor& tensor) {
  const Extent extent = tensor.extent();
  const cuda::Pointer begin = tensor.address() - static_cast<cuda::Pointer>(-extent.low);
  return {&tensor, tensor.device(), begin, begin + extent.size()};
}

/// Makes each a view of `storage`, whose first byte stands for the address `origin`.
void rebase(std::span<const DeviceValue> group, const StoragePtr& storage, cuda::Pointer origin) {
  for (const DeviceValue& value : group) {
    Tensor& tensor = *value.tensor;
    tensor = Tensor(storage, tensor.dtype(), tensor.shape(), tensor.strides(),
                    static_cast<int64_t>(tensor.address() - origin));
  }
}

bool hand_over(std::span<const DeviceValue> group, cuda::Pointer end) {
  const DeviceValue& first = group.front();
  std::vector<std::shared_ptr<void>> owners;
  for (const DeviceValue& value : group) {
    const cuda::ForeignStorage& foreign = *cuda::as_foreign(*value.tensor->storage());
    if (!foreign.is_surrendered || foreign.read_only()) return false;
    owners.insert(owners.end(), foreign.owners.begin(), foreign.owners.end());
  }
  if (!cuda::export_allocation(first.device, first.begin, end - first.begin)) return false;
  const auto storage =
      cuda::DeviceStorage::make<cuda::ForeignStorage>(first.device, first.begin, end - first.begin, false);
  storage->owners = std::move(owners);
  storage->mark_lent();
  rebase(group, storage, first.begin);
  return true;
}

/// Gaps are copied too, since the driver has no strided copy that stays on the device.
void copy_together(std::span<const DeviceValue> group, cuda::Pointer end) {
  const DeviceValue& first = group.front();
  const cuda::Pointer begin = first.begin - (group.size() > 1 ? first.begin % kAlignment : 0);
  const auto span = std::make_shared<cuda::ForeignStorage>(first.device, begin, end - begin, true);
  const Tensor bytes(span, DType::UInt8, {static_cast<int64_t>(end - begin)}, {1}, 0);
  Task task;
  rebase(group, cuda::copy_to(bytes, first.device, task).storage(), begin);
}

}  // namespace

bool is_shared_anywhere(const Tensor& tensor) {
  if (tensor.device() == kHost) return tensor.is_shared();
  const cuda::ForeignStorage* foreign = cuda::as_foreign(*tensor.storage());
  return foreign == nullptr || foreign->is_lent();
}

void share_on_devices(std::vector<Tensor>& tensors) {
  std::vector<DeviceValue> values;
  for (Tensor& tensor : tensors) {
    if (tensor.device() == kHost || is_shared_anywhere(tensor)) continue;
    if (tensor.size() == 0) {
      tensor = cuda::empty_on(tensor.device(), tensor.dtype(), tensor.shape());
      continue;
    }
    const DeviceValue value = locate_on_device(tensor);
    const cuda::DeviceStoragePtr known = cuda::find_storage(value.begin, value.end - value.begin);
    if (known && known->is_lent()) {
      rebase({&value, 1}, known, known->address());
    } else {
      values.push_back(value);
    }
  }

  std::ranges::sort(values, {}, [](const DeviceValue& value) { return std::pair(value.device, value.begin); });
  for (auto first = values.begin(); first != values.end();) {
    auto last = first + 1;
    cuda::Pointer end = first->end;
    for (; last != values.end() && last->device == first->device && last->begin < end; ++last) {
      end = std::max(end, last->end);
    }
    if (!hand_over({first, last}, end)) copy_together({first, last}, end);
    first = last;
  }
}

}  // namespace tensorspan
