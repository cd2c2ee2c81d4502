// Version 2. With the default options the file is in canonical form: equal contents give equal bytes.

#include <numeric>

#include "core/formats/ztensor/container.h"
#include "core/formats/ztensor/quantized.h"
#include "core/formats/ztensor/write/shard_set.h"
#include "core/formats/ztensor/write/writer.h"
#include "core/quant/quant.h"

namespace tensorspan::ztensor {
namespace {

constexpr uint64_t kCanonicalAlignment = 65536;
constexpr uint64_t kFrameSize2 = uint64_t{1} << 20;
/// Of complex128. A frame holds whole elements.
constexpr uint64_t kLargestElement = 16;

void check_encoding(const Encoding& encoding, Code code) {
  if (encoding.shuffle) fail(code, "zTensor has no shuffle option.");
  if (encoding.chunk_size % kLargestElement != 0 || encoding.chunk_size > kMaxFrameSize) {
    fail(code, "zTensor's chunk size must be a multiple of 16, and at most 16 MiB; got ", encoding.chunk_size, ".");
  }
}

/// By name, bytewise.
std::vector<size_t> canonical_order(std::span<const Planned> plan) {
  std::vector<size_t> order(plan.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t at) { return std::string_view(plan[at].name); });
  return order;
}

class Version2Writer final : public FormatWriter {
 public:
  Version2Writer(Output& output, const WriteOptions& options, uint64_t alignment, Algorithm algorithm)
      : root_(output, alignment, algorithm, Algorithm::None),
        shards_(output, alignment, algorithm, options.sync),
        max_shard_size_(options.max_shard_size) {}

  void check(const std::string& name, const Description& item, const Encoding& encoding) const override {
    check_encoding(encoding, Code::Unsupported);
    as_unsupported([&] { check_name(name, "its name"); });
    if (item.layout == layout::kQuantized) return check_description(to_profile(item), Version::V2);
    check_description(item, Version::V2);
  }

  std::vector<size_t> begin(const Contents& contents, std::span<const Planned> plan) override {
    const std::vector<Value>& pairs = contents.metadata.children;
    for (size_t at = 0; at < pairs.size(); at += 2) {
      as_unsupported([&] { check_name(pairs[at].text, "A key of the metadata"); });
    }
    if (!pairs.empty()) attributes_.text("attributes").value(contents.metadata, true);
    objects_.reserve(plan.size());
    return canonical_order(plan);
  }

  void add(const std::string& name, const Item& item, const Encoding& encoding, Task& task) override {
    if (item.layout == layout::kQuantized) return add(name, Item{to_profile(item), item.parts}, encoding, task);
    std::vector<Outgoing> parts = parts_to_store(item, Version::V2);
    BlobFile& file = file_for(parts);
    // Blobs go in bytewise order, but keys by length first.
    std::ranges::sort(parts, {}, &Outgoing::role);
    std::vector<std::pair<const Outgoing*, Blob>> stored;
    const Framing framing{encoding.level.value_or(0), encoding.chunk_size ? encoding.chunk_size : kFrameSize2, true};
    for (const Outgoing& part : parts) {
      stored.emplace_back(
          &part, encoding.level ? file.add_compressed(part.tensor, framing, task) : file.add_raw(part.tensor, task));
    }
    std::ranges::sort(stored, cbor::key_less, [](const auto& pair) { return std::string_view(pair.first->role); });

    const size_t start = bodies_.bytes.size();
    const bool has_attributes = !item.attributes.children.empty();
    bodies_.map(3 + has_attributes).text("parts").map(parts.size());
    for (const auto& [part, blob] : stored) describe_part(*part, blob, encoding.level.has_value());
    write_shape(bodies_, item.shape);
    bodies_.text("layout").text(layout_to_store(item, Version::V2));
    if (has_attributes) bodies_.text("attributes").value(item.attributes, true);
    objects_.emplace(name, Body{start, bodies_.bytes.size() - start});
  }

  void add_alias(const std::string& name, const std::string& original) override {
    objects_.emplace(name, objects_.at(original));
  }

  void finish(Task& task) override {
    task.advance();
    shards_.finish();
    std::vector<std::pair<std::string_view, Body>> sorted(objects_.begin(), objects_.end());
    std::ranges::sort(sorted, cbor::key_less, [](const auto& object) { return object.first; });
    cbor::Writer manifest;
    size_t room = bodies_.bytes.size() + attributes_.bytes.size();
    for (const auto& object : sorted) room += object.first.size() + sizeof(uint32_t);
    manifest.bytes.reserve(room);
    manifest.map(1 + !shards_.is_empty() + !attributes_.bytes.empty());
    if (!shards_.is_empty()) shards_.write_table(manifest.text("shards"));
    manifest.text("objects").map(sorted.size());
    for (const auto& [name, body] : sorted) {
      manifest.text(name).raw(std::string_view(bodies_.bytes).substr(body.start, body.size));
    }
    manifest.raw(attributes_.bytes);
    check_manifest_size(manifest.bytes.size());
    root_.finish(manifest.bytes);
  }

 private:
  /// A range of `bodies_`.
  struct Body {
    size_t start;
    size_t size;
  };

  /// The root takes the first blobs. An object is never split, so one that is too large has a file to itself.
  BlobFile& file_for(std::span<const Outgoing> parts) {
    BlobFile& last = shards_.is_empty() ? root_ : shards_.file();
    if (!max_shard_size_ || last.is_empty()) return last;
    uint64_t end = last.next_offset() + Footer::kSize;
    for (const Outgoing& part : parts) end += part.tensor.byte_length();
    if (end <= *max_shard_size_) return last;
    shards_.start();
    return shards_.file();
  }

  void describe_part(const Outgoing& part, const Blob& blob, bool is_compressed) {
    const std::string digest = blob.digest ? digest_text(blob.digest) : "";
    bodies_.text(part.role).map(2 + !part.type.empty() + !shards_.is_empty() + !digest.empty() + 2 * is_compressed);
    bodies_.text("blob").array(2).uint(blob.offset).uint(blob.length);
    if (!part.type.empty()) bodies_.text("type").text(part.type);
    bodies_.text("dtype").text(part.dtype);
    if (!shards_.is_empty()) bodies_.text("shard").text(shards_.name());
    if (!digest.empty()) bodies_.text("digest").text(digest);
    if (!is_compressed) return;
    bodies_.text("encoding").text(kSeekable);
    bodies_.text("decoded_length").uint(part.tensor.byte_length());
  }

  BlobFile root_;
  ShardSet shards_;
  std::optional<uint64_t> max_shard_size_;
  /// The key and its value, or nothing.
  cbor::Writer attributes_;
  /// The description of each object, one after another.
  cbor::Writer bodies_;
  std::unordered_map<std::string, Body> objects_;
};

}  // namespace

std::unique_ptr<FormatWriter> create_version2(Output& output, const WriteOptions& options) {
  check_encoding(options.encoding, Code::InvalidArgument);
  if (options.encoding.chunk_size != 0 && !options.encoding.level) {
    fail(Code::InvalidArgument, "zTensor has a chunk size only for data that it compresses.");
  }
  const uint64_t alignment = choose_alignment(options, kPage, kCanonicalAlignment);
  return std::make_unique<Version2Writer>(output, options, alignment, choose_checksum(options, Version::V2));
}

}  // namespace tensorspan::ztensor
