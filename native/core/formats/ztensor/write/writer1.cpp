// Versions 1.1 and 1.2.

#include "core/formats/ztensor/frames.h"
#include "core/formats/ztensor/manifest.h"
#include "core/formats/ztensor/write/shard_set.h"
#include "core/formats/ztensor/write/writer.h"

namespace tensorspan::ztensor {
namespace {

constexpr uint64_t kAlignment = 64;
/// A zstd stream may have many frames, which lets them be compressed in parallel.
constexpr uint64_t kFrameSize1 = uint64_t{2} << 20;

class Version1Writer final : public FormatWriter {
 public:
  Version1Writer(Output& output, const WriteOptions& options, Version version)
      : output_(output),
        version_(version),
        algorithm_(choose_checksum(options, version)),
        alignment_(choose_alignment(options, kAlignment, kAlignment)),
        no_shards_(output, alignment_, algorithm_, options.sync) {
    check_encoding(options.encoding, Code::InvalidArgument);
    if (options.max_shard_size) {
      fail(Code::InvalidArgument, "zTensor ", name_of(version), " has no shards, so no max shard size; version 2 has.");
    }
  }

  void check(const std::string&, const Description& item, const Encoding& encoding) const override {
    check_encoding(encoding, Code::Unsupported);
    check_description(item, version_);
  }

  std::vector<size_t> begin(const Contents& contents, std::span<const Planned>) override {
    if (!contents.metadata.children.empty()) attributes_.text("attributes").value(contents.metadata, false);
    output_.write(kMagic1);
    return {};
  }

  void add(const std::string& name, const Item& item, const Encoding& encoding, Task& task) override {
    const std::vector<Outgoing> parts = parts_to_store(item, version_);
    const bool has_attributes = !item.attributes.children.empty();
    write_shape(objects_.text(name).map(3 + has_attributes), item.shape);
    objects_.text("format").text(layout_to_store(item, version_));
    if (has_attributes) objects_.text("attributes").value(item.attributes, false);
    objects_.text("components").map(parts.size());
    for (const Outgoing& part : parts) add_component(part, encoding.level, task);
    ++count_;
  }

  void add_alias(const std::string&, const std::string&) override {
    fail(Code::Unsupported, "zTensor ", name_of(version_), " has no aliases.");
  }

  void finish(Task&) override {
    cbor::Writer head;
    head.map(attributes_.bytes.empty() ? 2 : 3).text("version").text(std::string(name_of(version_)) + ".0");
    head.raw(attributes_.bytes).text("objects").map(count_);
    const uint64_t size = head.bytes.size() + objects_.bytes.size();
    check_manifest_size(size);
    std::string trailer;
    append_integer(trailer, size);
    output_.write(head.bytes);
    output_.write(objects_.bytes);
    output_.write(trailer.append(kMagic1));
    no_shards_.finish();
  }

 private:
  void check_encoding(const Encoding& encoding, Code code) const {
    if (encoding.shuffle) fail(code, "zTensor has no shuffle option.");
    if (encoding.chunk_size != 0) fail(code, "zTensor ", name_of(version_), " has no chunk size; version 2 has.");
  }

  void add_component(const Outgoing& part, std::optional<int> level, Task& task) {
    const uint64_t offset = round_up(output_.size(), alignment_);
    output_.pad_to(offset);
    const Checksum digest = level ? write_compressed(part.tensor, *level, task) : write_raw(part.tensor, task);

    const bool has_decoded = version_ == Version::V1_2 && level;
    objects_.text(part.role).map(3 + !part.type.empty() + has_decoded + level.has_value() + bool(digest));
    objects_.text("dtype").text(part.dtype);
    if (!part.type.empty()) objects_.text("type").text(part.type);
    objects_.text("offset").uint(offset).text("length").uint(output_.size() - offset);
    if (has_decoded) objects_.text("uncompressed_length").uint(part.tensor.byte_length());
    if (level) objects_.text("encoding").text("zstd");
    if (digest) objects_.text("digest").text(digest_text(digest));
  }

  Checksum write_raw(const Tensor& tensor, Task& task) {
    Hasher hasher(algorithm_);
    for_each_run(tensor, algorithm_ == Algorithm::None ? 32 * kRun : kRun, [&](std::span<const std::byte> run) {
      hasher.update(run);
      output_.write(run);
      task.advance(run.size());
    });
    return hasher.finish();
  }

  Checksum write_compressed(const Tensor& tensor, int level, Task& task) {
    Hasher stored(algorithm_);
    Hasher decoded(Algorithm::None);
    const auto write = [&](std::span<const std::byte> frame) {
      stored.update(frame);
      output_.write(frame);
    };
    write_frames(tensor, {.level = level, .frame_size = kFrameSize1, .is_seekable = false}, decoded, write, task);
    return stored.finish();
  }

  Output& output_;
  Version version_;
  Algorithm algorithm_;
  uint64_t alignment_;
  /// Removes the shards of a version 2 file that this one replaces.
  ShardSet no_shards_;
  /// Both hold keys and values in turn, with no head.
  cbor::Writer attributes_;
  cbor::Writer objects_;
  uint64_t count_ = 0;
};

}  // namespace

std::unique_ptr<FormatWriter> create_version1(Output& output, const WriteOptions& options, Version version) {
  return std::make_unique<Version1Writer>(output, options, version);
}

}  // namespace tensorspan::ztensor
