#include "core/dlpack/dlpack.h"

#include <cstring>
#include <numeric>

#include "fuzz.h"

namespace tensorspan::fuzz {
namespace {

struct Fields {
  uint8_t is_legacy;
  /// A bit each for the data, the shape, the strides and the deleter.
  uint8_t nulls;
  uint16_t data_offset;
  uint32_t major;
  uint64_t flags;
  DLDevice device;
  int32_t rank;
  DLDataType dtype;
  uint64_t byte_offset;
};

constexpr size_t kBufferSize = 1024;
constexpr int64_t kMostElements = 1 << 12;

/// What an independent reckoning makes of a view.
struct Reach {
  bool is_empty = false;
  /// It lies in the buffer, and has few enough elements to compare.
  bool is_readable = true;
};

Reach reckon(const Dims& shape, const Dims& strides, __int128 first, int64_t item_size) {
  if (std::ranges::count(shape, 0) > 0) return {true, true};
  __int128 low = first;
  __int128 high = first + item_size;
  __int128 count = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const __int128 span = (strides.empty() ? count : strides[axis]) * (__int128{shape[axis]} - 1);
    count *= shape[axis];
    if (count < 0 || count > kMostElements) return {false, false};
    (span < 0 ? low : high) += span * item_size;
  }
  return {false, low >= 0 && high <= kBufferSize};
}

void compare_elements(const Tensor& tensor, const std::byte* first, const Dims& strides) {
  const auto item_size = static_cast<int64_t>(info(tensor.dtype()).item_size);
  for (int64_t element = 0; element < tensor.size(); ++element) {
    int64_t given = strides.empty() ? element : 0;
    int64_t found = 0;
    int64_t rest = element;
    for (size_t axis = tensor.rank(); axis-- > 0; rest /= tensor.shape()[axis]) {
      if (!strides.empty()) given += rest % tensor.shape()[axis] * strides[axis];
      found += rest % tensor.shape()[axis] * tensor.strides()[axis];
    }
    require(std::memcmp(first + given * item_size, tensor.data() + found * item_size, item_size) == 0,
            "an import has the producer's elements");
  }
}

template <typename Managed>
void try_import(Managed managed, const Fields& fields, Dims shape, Dims strides) {
  std::vector<uint16_t> buffer(kBufferSize / 2);
  std::iota(buffer.begin(), buffer.end(), 0);
  const int64_t item_size = std::max(fields.dtype.bits / 8, 1);
  if (fields.nulls & 4) strides = Dims();
  uint64_t data_offset = fields.data_offset % kBufferSize;
  uint64_t byte_offset = fields.byte_offset;
  const Reach reach = reckon(shape, strides, __int128{data_offset} + byte_offset, item_size);
  // A struct does not say how large its buffer is, so a view outside it is imported on trust. Only misaligned data is
  // read by the import itself.
  if (!reach.is_readable) data_offset &= ~uint64_t{15}, byte_offset &= ~uint64_t{15};
  std::byte* data = reinterpret_cast<std::byte*>(buffer.data()) + data_offset;

  int deletions = 0;
  managed.manager_ctx = &deletions;
  if (!(fields.nulls & 8)) managed.deleter = [](Managed* self) { ++*static_cast<int*>(self->manager_ctx); };
  managed.dl_tensor = {fields.nulls & 1 ? nullptr : data,
                       fields.device,
                       fields.rank,
                       fields.dtype,
                       fields.nulls & 2 ? nullptr : shape.data(),
                       strides.empty() ? nullptr : strides.data(),
                       byte_offset};
  try {
    const Tensor tensor = import_dlpack(&managed);
    require(tensor.shape() == shape && (tensor.size() == 0) == reach.is_empty, "an import has the producer's shape");
    const Tensor again = import_dlpack(export_dlpack(tensor));
    require(again.shape() == shape && again.dtype() == tensor.dtype(), "an export can be imported");
    if (reach.is_readable && !reach.is_empty) compare_elements(again, data + byte_offset, strides);
  } catch (const Error& error) {
    check_refusal(error, {Code::DLPack, Code::NoDevice});
    return require(deletions == 0, "a refused struct stays the caller's");
  }
  require(deletions == (managed.deleter ? 1 : 0) && imported_bytes() == 0, "the deleter runs once");
}

}  // namespace

void dlpack(std::string_view input) {
  Fields fields{};
  if (input.size() < sizeof fields) return;
  std::memcpy(&fields, input.data(), sizeof fields);
  input.remove_prefix(sizeof fields);
  // On a machine that has one, a GPU would be handed host addresses.
  if (fields.device.device_type == kDLDeviceCuda) fields.device.device_id |= 1 << 20;
  // A rank that must be refused gets no dims, so that reading any is caught.
  const size_t rank = fields.rank < 0 || fields.rank > static_cast<int32_t>(kMaxRank) ? 0 : fields.rank;
  Dims shape(rank, 1);
  Dims strides(rank, 1);
  for (size_t axis = 0; axis < rank && input.size() >= 16; ++axis, input.remove_prefix(16)) {
    std::memcpy(&shape[axis], &input[0], 8);
    std::memcpy(&strides[axis], &input[8], 8);
  }
  if (fields.is_legacy & 1) return try_import(DLManagedTensor{}, fields, shape, strides);
  try_import(DLManagedTensorVersioned{{fields.major, 0}, nullptr, nullptr, fields.flags, {}}, fields, shape, strides);
}

}  // namespace tensorspan::fuzz
