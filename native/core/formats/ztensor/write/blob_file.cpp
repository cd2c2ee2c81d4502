#include "core/formats/ztensor/write/blob_file.h"

#include "core/cuda/strided.h"
#include "core/cuda/transfer.h"
#include "core/file/unread.h"
#include "core/formats/ztensor/container.h"
#include "core/formats/ztensor/write/writer.h"

namespace tensorspan::ztensor {
namespace {

constexpr size_t kStartSize = 4096;

uint64_t key_of(const Checksum& digest) {
  uint64_t key = 0;
  std::memcpy(&key, digest.bytes.data(), sizeof key);
  return key;
}

std::span<const std::byte> bytes_of(const Tensor& tensor) { return {tensor.data(), tensor.byte_length()}; }

/// The smallest corner of a device tensor or an unread one that has its first `kStartSize` bytes, in host memory.
Tensor fetch_start(const Tensor& tensor) {
  const auto wanted = static_cast<int64_t>(kStartSize / info(tensor.dtype()).item_size);
  Dims shape = tensor.shape();
  int64_t inner = tensor.size();
  for (int64_t& length : shape) {
    inner /= length;
    length = (wanted + inner - 1) / inner;
    if (length > 1) break;
  }
  const Tensor corner(tensor.storage(), tensor.dtype(), shape, tensor.strides(), tensor.offset());
  Task uncounted;
  return is_unread(tensor) ? fetch(corner) : cuda::download_view(corner, uncounted);
}

/// A hash of the first bytes and the length, which does not depend on the strides, the dtype or the device.
uint64_t hash_start(const Tensor& whole) {
  const Tensor tensor = whole.device() == kHost && !is_unread(whole) ? whole : fetch_start(whole);
  std::array<std::byte, kStartSize> start;
  const size_t item_size = info(tensor.dtype()).item_size;
  for (size_t at = 0; at < kStartSize; at += item_size) {
    auto rest = static_cast<int64_t>(at / item_size);
    int64_t element = 0;
    for (size_t dim = tensor.rank(); dim-- > 0 && rest != 0; rest /= tensor.shape()[dim]) {
      element += rest % tensor.shape()[dim] * tensor.strides()[dim];
    }
    std::memcpy(&start[at], tensor.data() + element * static_cast<int64_t>(item_size), item_size);
  }
  return checksum_of(Algorithm::Xxh3, start).as_integer() + whole.byte_length();
}

Checksum digest_of(Algorithm algorithm, const Tensor& tensor, Task& task) {
  Hasher hasher(algorithm);
  for_each_run(tensor, kRun, [&](std::span<const std::byte> run) {
    hasher.update(run);
    task.advance();
  });
  return hasher.finish();
}

}  // namespace

BlobFile::BlobFile(Output& output, uint64_t alignment, Algorithm of_parts, Algorithm of_file)
    : output_(output), alignment_(alignment), algorithm_(of_parts) {
  if (of_file != Algorithm::None) whole_.emplace(of_file);
  write(std::as_bytes(std::span(kMagic2)));
}

uint64_t BlobFile::next_offset() const { return round_up(output_.size(), alignment_); }

bool BlobFile::is_empty() const { return output_.size() == kMagicSize; }

void BlobFile::write(std::span<const std::byte> bytes) {
  if (whole_) whole_->update(bytes);
  output_.write(bytes);
}

uint64_t BlobFile::align() {
  static constexpr std::array<std::byte, kPage> kZeros{};
  const uint64_t offset = next_offset();
  for (uint64_t at = output_.size(); whole_ && at < offset; at += kPage) {
    whole_->update(std::span(kZeros).first(std::min(kPage, offset - at)));
  }
  output_.pad_to(offset);
  return offset;
}

std::optional<Checksum> BlobFile::digest_in_advance(const Tensor& tensor, Task& task) {
  const bool is_small = tensor.byte_length() <= kRun;
  if (is_small && tensor.is_contiguous()) return checksum_of(algorithm_, bytes_of(tensor));
  if (!is_small && starts_.insert(hash_start(tensor)).second) return std::nullopt;
  return digest_of(algorithm_, tensor, task);
}

bool BlobFile::holds(RawBlob& earlier, const Tensor& tensor, Task& task) {
  if (earlier.blob.length != tensor.byte_length()) return false;
  if (earlier.source) {
    if (!earlier.strong_digest) earlier.strong_digest = digest_of(Algorithm::Sha256, *earlier.source, task);
    return earlier.strong_digest.bytes == digest_of(Algorithm::Sha256, tensor, task).bytes;
  }
  bool is_equal = true;
  uint64_t offset = earlier.blob.offset;
  for_each_run(tensor, kRun, [&](std::span<const std::byte> run) {
    if (!is_equal) return;
    read_back_.resize(run.size());
    output_.read(offset, read_back_);
    is_equal = std::memcmp(read_back_.data(), run.data(), run.size()) == 0;
    offset += run.size();
    task.advance();
  });
  return is_equal;
}

Blob BlobFile::add_raw(const Tensor& given, Task& task) {
  // A small tensor is read twice, to hash and to write, but need cross the bus only once.
  Task uncounted{.parent = &task};
  const bool is_copied = given.device() != kHost && given.byte_length() <= kRun;
  const Tensor tensor = is_copied ? cuda::copy_to(given, kHost, uncounted) : given;
  const bool has_digest = algorithm_ != Algorithm::None;
  const std::optional<Checksum> known = has_digest ? digest_in_advance(tensor, task) : Checksum{};
  if (has_digest && known) {
    for (auto [at, end] = raw_blobs_.equal_range(key_of(*known)); at != end; ++at) {
      if (!holds(at->second, tensor, task)) continue;
      task.advance(tensor.byte_length());
      return at->second.blob;
    }
  }
  Blob blob{align(), tensor.byte_length(), {}};
  std::optional<Hasher> hasher;
  if (!known) hasher.emplace(algorithm_);
  for_each_run(tensor, hasher || whole_ ? kRun : 32 * kRun, [&](std::span<const std::byte> run) {
    if (hasher) hasher->update(run);
    write(run);
    task.advance(run.size());
  });
  blob.digest = known ? *known : hasher->finish();
  if (has_digest) {
    raw_blobs_.emplace(key_of(blob.digest), RawBlob{blob, output_.is_file() ? std::nullopt : std::optional(given), {}});
  }
  return blob;
}

Blob BlobFile::add_compressed(const Tensor& tensor, const Framing& framing, Task& task) {
  const uint64_t offset = align();
  Hasher decoded(algorithm_);
  write_frames(tensor, framing, decoded, [&](std::span<const std::byte> bytes) { write(bytes); }, task);
  return {offset, output_.size() - offset, decoded.finish()};
}

Checksum BlobFile::finish(std::string_view manifest) {
  Footer footer;
  if (!manifest.empty()) {
    const auto bytes = std::as_bytes(std::span(manifest));
    footer = {align(), bytes.size(), checksum_of(Algorithm::Xxh3, bytes).as_integer()};
    write(bytes);
  }
  const std::string bytes = footer.bytes();
  write(std::as_bytes(std::span(bytes)));
  return whole_ ? whole_->finish() : Checksum{};
}

}  // namespace tensorspan::ztensor
