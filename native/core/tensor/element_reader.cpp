#include "core/tensor/element_reader.h"

#include "core/tensor/copy.h"

namespace tensorspan {

ElementReader::ElementReader(const std::byte* first, DType from, std::span<const int64_t> shape,
                             std::span<const int64_t> strides, DType to)
    : first_(first),
      walk_(shape, {strides}),
      convert_(from, to),
      in_item_(static_cast<int64_t>(info(from).item_size)),
      out_item_(static_cast<int64_t>(info(to).item_size)),
      converts_(from != to),
      is_contiguous_(walk_.steps()[0] == 1 && walk_.run_length() == element_count(shape, from)) {}

void ElementReader::read(int64_t position, int64_t count, std::byte* out) const {
  if (!converts_) return pack(position, count, out);
  if (const std::byte* run = find(position, count)) return convert_(run, count, out);
  alignas(64) std::byte packed[4096];
  const int64_t block = std::ssize(packed) / in_item_;
  for (int64_t done = 0; done < count; done += block) {
    const int64_t part = std::min(block, count - done);
    pack(position + done, part, packed);
    convert_(packed, part, out + done * out_item_);
  }
}

const std::byte* ElementReader::find(int64_t position, int64_t count) const {
  if (is_contiguous_) return first_ + position * in_item_;
  if (walk_.steps()[0] != 1 || position % walk_.run_length() + count > walk_.run_length()) return nullptr;
  return first_ + walk_.offsets_at(position)[0] * in_item_;
}

void ElementReader::pack(int64_t position, int64_t count, std::byte* out) const {
  walk_.visit(position, position + count, [&](const auto& offsets, int64_t at, int64_t length) {
    copy_run(first_ + offsets[0] * in_item_, static_cast<size_t>(in_item_), walk_.steps()[0], length,
             out + (at - position) * in_item_);
  });
}

}  // namespace tensorspan
