#include "core/formats/mega/write.h"

#include <algorithm>
#include <bit>

#include "core/checkpoint/nesting.h"
#include "core/checkpoint/structure.h"
#include "core/formats/mega/metadata.h"
#include "core/formats/mega/payload.h"
#include "core/value/json.h"
#include "core/value/typed.h"

namespace tensorspan::mega {
namespace {

using Kind = Value::Kind;

/// The default. A page for each would multiply the size of a file of small tensors.
constexpr uint64_t kTensorAlignment = 64;
constexpr uint64_t kMaxAlignment = uint64_t{16} << 20;
/// Encoded tensors are split so that they are written and read in parallel, and in cache.
constexpr uint64_t kDefaultChunkSize = uint64_t{1} << 20;

/// Whole elements, so that each chunk can be shuffled.
uint64_t chunk_size(const Encoding& encoding, const ElementType& type) {
  const uint64_t width = info(type.dtype).item_size;
  return std::max<uint64_t>((encoding.chunk_size != 0 ? encoding.chunk_size : kDefaultChunkSize) / width, 1) * width;
}

uint32_t flags_of(const Record& record, const Encoding& encoding) {
  return (encoding.level ? kCompressed : 0) | (record.shuffle != 0 ? kShuffled : 0);
}

/// The container that needs no nesting JSON, if there is one.
std::optional<std::string> simple_container(const Value& root, std::span<const std::string> names,
                                            std::span<const Planned> plan) {
  if (plan.size() != names.size()) return std::nullopt;
  const auto is_record = [&](const Value& value, size_t at) {
    return value.is(Kind::Item) && at < plan.size() && names[static_cast<size_t>(value.integer)] == plan[at].name;
  };
  if (plan.size() == 1 && is_record(root, 0)) return "tensor";
  const bool is_dict = is_flat(root);
  const size_t step = is_dict ? 2 : 1;
  if ((!is_dict && !root.is(Kind::List) && !root.is(Kind::Tuple)) || root.children.size() != step * plan.size())
    return {};
  for (size_t at = 0; at < plan.size(); ++at) {
    if (!is_record(root.children[at * step + step - 1], at)) return std::nullopt;
    if (is_dict && root.children[at * step].text != plan[at].name) return std::nullopt;
  }
  return is_dict ? "dict" : root.is(Kind::List) ? "list" : "tuple";
}

class MegaWriter final : public FormatWriter {
 public:
  MegaWriter(Output& output, const WriteOptions& options)
      : output_(output),
        encoding_(options.encoding),
        algorithm_(options.checksum.value_or(Algorithm::Crc32)),
        alignment_(options.alignment.value_or(kPayloadAlignment)),
        tensor_alignment_(options.alignment.value_or(kTensorAlignment)) {}

  void check(const std::string&, const Description& item, const Encoding& encoding) const override {
    if (item.layout != layout::kDense)
      fail(Code::Unsupported, "MEGA holds dense tensors, not ", quote(item.layout), ".");
    const ElementType* type = find_element_type(item.dtype);
    if (type == nullptr) fail(Code::Unsupported, "MEGA has no dtype ", quote(item.dtype), ".");
    if (!item.attributes.children.empty()) fail(Code::Unsupported, "MEGA has no place for a tensor's attributes.");
    if (encoding.chunk_size > kMaxChunkSize) {
      fail(Code::Unsupported, "the chunk size is ", encoding.chunk_size, ", and the most is ", kMaxChunkSize, ".");
    }
    if (type->byte_length(item.shape) / chunk_size(encoding, *type) > kMaxHeaderSize / kChunkRecordSize) {
      fail(Code::Unsupported, "a chunk size of ", chunk_size(encoding, *type), " makes too many chunks for a header.");
    }
  }

  std::vector<size_t> begin(const Contents& contents, std::span<const Planned> plan) override {
    collect_metadata(contents, plan);
    // A header's size does not depend on the data, so with a plan the payload never has to move.
    records_.reserve(plan.size());
    for (const Planned& item : plan) append_record(item.name, item.description(), encoding_);
    const uint64_t size = header_before_chunks().size() + chunk_count_ * kChunkRecordSize;
    check_header_size(size);
    reserved_ = round_up(size, alignment_);
    records_.clear();
    devices_.children.clear();
    chunk_count_ = 0;
    output_.pad_to(reserved_);
    payload_.emplace(output_, reserved_);
    return {};
  }

  void add(const std::string& name, const Item& item, const Encoding& encoding, Task& task) override {
    Record& record = append_record(name, item, encoding);
    if (record.is_chunked()) split(record, encoding, task);
    if (record.range.size != 0) output_.pad_to(round_up(output_.size(), tensor_alignment_));
    payload_->write(item.parts[0].tensor, record, encoding.level.value_or(0), task);
  }

  void add_alias(const std::string& name, const std::string&) override {
    fail(Code::Unsupported, "MEGA ties names only through its nesting JSON, so ", quote(name),
         " cannot be added as a tie.");
  }

  void finish(Task&) override {
    output_.set_header(reserved_, header());
    while (ends_like_an_overlay()) output_.pad_to(output_.size() + 1);
  }

 private:
  void set(std::string_view key, Value value) { metadata_.append(std::string(key), std::move(value)); }
  void set(std::string_view key, std::string text) { set(key, Value::from_text(std::move(text))); }

  void collect_metadata(const Contents& contents, std::span<const Planned> plan) {
    const auto& given = contents.metadata.children;
    for (size_t at = 0; at < given.size(); at += 2) set(escape_key(given[at].text), given[at + 1]);
    set(key::kAlignment, Value::from_uint(alignment_));
    set(key::kTensorInfo, std::string(kSelfDescribing));
    const auto container = contents.structure ? simple_container(*contents.structure, contents.names, plan) : "dict";
    set(key::kContainer, container.value_or("tree"));
    if (!container) set(key::kNesting, to_nesting_json(*contents.structure, contents.names));
    if (contents.shard) {
      is_shard_ = true;
      set("mega.shard.index", Value::from_uint(contents.shard->position));
      set("mega.shard.count", Value::from_uint(contents.shard->count));
    }
    set(key::kByteOrder, "little");
    set(key::kChecksum, std::string(name_of(algorithm_)));
  }

  /// With all but the chunks, offsets, stored sizes and digests.
  Record& append_record(const std::string& name, const Description& item, const Encoding& encoding) {
    if (!item.device.empty() && item.device != "cpu") devices_.append(name, Value::from_text(item.device));
    Record& record = records_.emplace_back();
    record.name = name;
    record.shape = item.shape;
    record.type = find_element_type(item.dtype);
    const uint64_t size = record.type->byte_length(item.shape);
    const auto width = static_cast<uint32_t>(info(record.type->dtype).item_size);
    if (size != 0 && encoding.shuffle && width > 1) record.shuffle = width;
    const uint32_t flags = size != 0 ? flags_of(record, encoding) : 0;
    const uint64_t most = chunk_size(encoding, *record.type);
    if (size <= most || (flags == 0 && encoding.chunk_size == 0)) {
      record.range = {.size = size, .flags = flags, .checksum = {algorithm_}};
      return record;
    }
    record.storage = kChunkedRawDense;
    record.range.size = size;
    chunk_count_ += (size + most - 1) / most;
    check_header_size(chunk_count_ * kChunkRecordSize);
    return record;
  }

  void split(Record& record, const Encoding& encoding, Task& task) const {
    const uint64_t size = record.range.size;
    const uint64_t most = chunk_size(encoding, *record.type);
    const uint32_t flags = flags_of(record, encoding);
    record.chunks.reserve((size + most - 1) / most);
    for (uint64_t at = 0; at < size; at += most) {
      task.advance();
      record.chunks.push_back({.size = std::min(most, size - at), .flags = flags, .checksum = {algorithm_}});
    }
  }

  void check_header_size(uint64_t size) const {
    if (size <= kMaxHeaderSize) return;
    fail(Code::TooLarge, "Cannot write ", output_.path(), ": its header passes the limit of ", kMaxHeaderSize,
         " bytes.");
  }

  /// Always a u64, so that the header keeps the size that was reserved.
  Value stored_size() const {
    uint64_t size = 0;
    for (const Record& record : records_) {
      size += record.range.stored_size;
      for (const Range& chunk : record.chunks) size += chunk.stored_size;
    }
    return typed_uint(size, DType::UInt64);
  }

  std::string header_before_chunks() {
    const size_t fixed = metadata_.children.size();
    set(key::kDevices, to_json(devices_));
    if (chunk_count_ != 0) {
      set(std::string(key::kChunks) + ".format", "v1");
      set(std::string(key::kChunks) + ".count", Value::from_uint(chunk_count_));
    }
    if (is_shard_) set("mega.shard.payload.nbytes", stored_size());
    std::string out(kMagic);
    out.reserve(reserved_);
    put(out, kVersion);
    put<uint64_t>(out, records_.size());
    put<uint64_t>(out, metadata_.children.size() / 2);
    write_metadata(metadata_, out);
    metadata_.children.resize(fixed);
    for (const Record& record : records_) write_record(record, out);
    return out;
  }

  /// Up to the start of the payload.
  std::string header() {
    std::string out = header_before_chunks();
    for (uint32_t id = 0; id < records_.size(); ++id) write_chunks(records_[id], id, out);
    check_header_size(out.size());
    out.resize(round_up(out.size(), alignment_));
    return out;
  }

  /// Readers look for an overlay's magic at a fixed distance from the end, where a tensor may have those bytes.
  bool ends_like_an_overlay() {
    char magic[kOverlayMagic.size()];
    output_.read(output_.size() - kTrailerSize, std::as_writable_bytes(std::span(magic)));
    return std::string_view(magic, sizeof magic) == kOverlayMagic;
  }

  Output& output_;
  Encoding encoding_;
  Algorithm algorithm_;
  uint64_t alignment_;
  uint64_t tensor_alignment_;
  Value metadata_ = Value::of(Kind::Dict);
  Value devices_ = Value::of(Kind::Dict);
  std::vector<Record> records_;
  uint64_t chunk_count_ = 0;
  bool is_shard_ = false;
  uint64_t reserved_ = 0;
  std::optional<PayloadWriter> payload_;
};

}  // namespace

std::unique_ptr<FormatWriter> create(Output& output, const WriteOptions& options) {
  if (!options.version.empty() && options.version != std::to_string(kVersion)) {
    fail(Code::InvalidArgument, "version must be ", kVersion, " for MEGA, not ", quote(options.version), ".");
  }
  if (options.checksum == Algorithm::Crc32c || options.checksum == Algorithm::Xxh3) {
    fail(Code::InvalidArgument, "checksum must be \"crc32\", \"sha256\" or \"none\" for MEGA, not \"",
         name_of(*options.checksum), "\".");
  }
  if (const auto alignment = options.alignment;
      alignment && (!std::has_single_bit(*alignment) || *alignment > kMaxAlignment)) {
    fail(Code::InvalidArgument, "alignment must be a power of two up to ", kMaxAlignment, " for MEGA, not ", *alignment,
         ".");
  }
  return std::make_unique<MegaWriter>(output, options);
}

}  // namespace tensorspan::mega
