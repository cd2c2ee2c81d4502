#include "core/checkpoint/read/chunk_reader.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/codec/shuffle.h"
#include "core/tensor/copy.h"
#include "core/tensor/private.h"

namespace tensorspan {
namespace {

/// The most that a chunk's wrapping may have before the storage, and after it.
constexpr uint64_t kLargestWrapping = uint64_t{1} << 20;
constexpr uint64_t kCompressedRun = uint64_t{256} << 10;

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

ChunkLayout layout_of(const Chunks& chunks, const Chunk& chunk, uint64_t box_size, ChunkBytes& bytes) {
  if (!chunks.read_head) {
    ChunkLayout bare;
    bare.size = box_size;
    bare.strides = contiguous_strides(chunk.box.sizes);
    return bare;
  }
  for (uint64_t size = ChunkReader::kHeadSize; size <= kLargestWrapping; size *= 32) {
    const std::string_view head = as_text(bytes.view(0, size));
    if (std::optional<ChunkLayout> layout = chunks.read_head(chunk, head)) return std::move(*layout);
    if (head.size() < size) fail(Code::Format, "it ends before its data starts.");
  }
  fail(Code::Format, "its data does not start within ", kLargestWrapping, " bytes.");
}

/// Runs of one length that follow one another in a chunk, and lie side by side in the target, as the rows of a
/// transposed chunk do. Placing them together fills each of the target's cache lines at once.
struct Band {
  static constexpr int64_t kWidest = 32;

  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  int64_t length = 0;
  int64_t width = 0;
};

/// The elements of a run are `step` apart in the target.
template <int64_t kSize>
void spread(Band band, int64_t step) {
  for (int64_t at = 0; at < band.length; ++at) {
    for (int64_t run = 0; run < band.width; ++run) {
      std::memcpy(band.to + (at * step + run) * kSize, band.from + (run * band.length + at) * kSize, kSize);
    }
  }
}

}  // namespace

ChunkBytes::ChunkBytes(const Chunk& chunk, const File& file, std::span<const std::byte> stored)
    : chunk_(chunk), file_(file), stored_(stored) {
  if (!chunk.is_zstd) return;
  const auto next = [this] {
    const std::span<const std::byte> run = read_stored(stored_position_, kCompressedRun, buffer_);
    stored_position_ += run.size();
    return run;
  };
  decoder_.emplace(next, zstd::decoded_bound(chunk.stored_size));
}

std::span<const std::byte> ChunkBytes::read_stored(uint64_t start, uint64_t size, StoragePtr& buffer) const {
  if (start >= chunk_.stored_size) return {};
  size = std::min(size, chunk_.stored_size - start);
  if (!stored_.empty()) return stored_.subspan(start, size);
  if (!buffer || buffer->size() < size) buffer = allocate_private(size);
  const std::span<std::byte> out(buffer->data(), size);
  file_.read(chunk_.offset + start, out, "its data");
  return out;
}

std::span<const std::byte> ChunkBytes::view(uint64_t start, uint64_t size) {
  if (!decoder_) return read_stored(start, size, buffer_);
  const uint64_t end = decoded_start_ + decoded_.size();
  if (start > end) return {};
  const size_t kept = end - start;
  std::copy(decoded_.end() - static_cast<ptrdiff_t>(kept), decoded_.end(), decoded_.begin());
  decoded_start_ = start;
  decoded_.resize(std::max<size_t>(kept, size));
  decoded_.resize(kept + decoder_->read(std::span(decoded_).subspan(kept)));
  return std::span(decoded_).first(std::min<size_t>(size, decoded_.size()));
}

void ChunkBytes::finish() {
  if (!decoder_) return;
  for (uint64_t rest = 0; !view(decoded_start_ + decoded_.size(), ChunkReader::kHeadSize).empty();) {
    if ((rest += decoded_.size()) > kLargestWrapping) fail(Code::Format, "it goes on for long after its data.");
  }
}

ChunkReader::ChunkReader(const Chunks& chunks, const Chunk& chunk, const Tensor& target, ChunkBytes& bytes)
    : chunk_(chunk), dtype_(target.dtype()), corner_(target.data()) {
  const Box& box = chunk.box;
  const auto item_size = static_cast<int64_t>(info(dtype_).item_size);
  const auto box_size = static_cast<uint64_t>(element_count(box.sizes, dtype_) * item_size);
  layout_ = layout_of(chunks, chunk, box_size, bytes);
  const uint64_t room = chunk.is_zstd ? zstd::decoded_bound(chunk.stored_size) : chunk.stored_size;
  if (layout_.start > room || layout_.size > room - layout_.start) {
    fail(Code::Format, "its storage of ", layout_.size, " bytes does not fit in its ", chunk.stored_size, ".");
  }
  for (size_t dim = 0; dim < box.sizes.size(); ++dim) corner_ += box.offsets[dim] * target.strides()[dim] * item_size;

  Dims order(box.sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater{}, [&](int64_t dim) { return layout_.strides[static_cast<size_t>(dim)]; });
  Dims sizes;
  Dims from;
  Dims to;
  for (const int64_t each : order) {
    const auto dim = static_cast<size_t>(each);
    if (box.sizes[dim] == 1) continue;
    sizes.push_back(box.sizes[dim]);
    from.push_back(layout_.strides[dim]);
    to.push_back(target.strides()[dim]);
  }
  is_dense_ = layout_.size == box_size && from == contiguous_strides(sizes);
  walk_.emplace(is_dense_ ? sizes : box.sizes, std::array{std::span<const int64_t>(is_dense_ ? to : target.strides())});
}

std::byte* ChunkReader::direct_place() const {
  const bool is_one_run =
      walk_->steps()[0] == 1 && static_cast<uint64_t>(walk_->run_length()) * info(dtype_).item_size == layout_.size;
  return is_dense_ && is_one_run && !layout_.is_big_endian && !layout_.assemble ? corner_ : nullptr;
}

uint32_t ChunkReader::place(ChunkBytes& bytes, uint64_t start, uint64_t size, uint64_t step, bool verifies,
                            Task& task) const {
  Hasher hasher(verifies ? Algorithm::Crc32 : Algorithm::None);
  std::vector<std::byte> storage;
  for (const uint64_t end = start + size; start < end; start += step) {
    const uint64_t length = std::min(step, end - start);
    const std::span<const std::byte> run = bytes.view(layout_.start + start, length);
    if (run.size() < length) fail(Code::Format, "it ends before its data does.");
    hasher.update(run);
    if (is_dense_) {
      scatter(run, start);
    } else {
      storage.insert(storage.end(), run.begin(), run.end());
    }
    task.advance(is_dense_ ? length : 0);
  }
  if (!is_dense_) {
    const Tensor packed = private_tensor(dtype_, chunk_.box.sizes);
    copy_strided(storage.data() + layout_.first, dtype_, chunk_.box.sizes, layout_.strides, packed.data());
    scatter({packed.data(), packed.byte_length()}, 0);
    task.advance(packed.byte_length());
  }
  return verifies ? static_cast<uint32_t>(hasher.finish().as_integer()) : 0;
}

void ChunkReader::scatter(std::span<const std::byte> elements, uint64_t start) const {
  const size_t item_size = info(dtype_).item_size;
  const auto first = static_cast<int64_t>(start / item_size);
  const auto count = static_cast<int64_t>(elements.size() / item_size);
  std::optional<Item> changed;
  if (layout_.is_big_endian || layout_.assemble) {
    changed = Item::plain(private_tensor(dtype_, {count}));
    const std::span copy(changed->parts[0].tensor.data(), elements.size());
    std::ranges::copy(elements, copy.begin());
    if (layout_.is_big_endian && item_size > 1) swap_bytes(copy, alignment_of(dtype_));
    if (layout_.assemble) layout_.assemble(*changed);
    elements = {changed->parts[0].tensor.data(), elements.size()};
  }
  const int64_t step = walk_->steps()[0];
  const auto width = static_cast<int64_t>(item_size);
  const auto spread_items = width == 1   ? spread<1>
                            : width == 2 ? spread<2>
                            : width == 4 ? spread<4>
                            : width == 8 ? spread<8>
                                         : spread<16>;
  Band band;
  walk_->visit(first, first + count, [&](const Walk<1>::Offsets& offsets, int64_t position, int64_t length) {
    const std::byte* from = elements.data() + (position - first) * width;
    std::byte* to = corner_ + offsets[0] * width;
    if (step == 1) return void(std::memcpy(to, from, static_cast<size_t>(length * width)));
    if (length != band.length || to != band.to + band.width * width || band.width == Band::kWidest) {
      spread_items(std::exchange(band, {from, to, length, 0}), step);
    }
    ++band.width;
  });
  spread_items(band, step);
}

uint32_t ChunkReader::read_tail(ChunkBytes& bytes) const {
  if (!layout_.read_tail) return 0;
  const uint32_t crc = layout_.read_tail(as_text(bytes.view(layout_.start + layout_.size, kChunkTailSize)));
  bytes.finish();
  return crc;
}

}  // namespace tensorspan
