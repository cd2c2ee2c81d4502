#include <bit>

#include "core/formats/gguf/metadata.h"
#include "core/formats/gguf/spec.h"
#include "core/formats/gguf/tensors.h"
#include "core/quant/quant.h"
#include "core/value/typed.h"

namespace tensorspan::gguf {
namespace {

// ggml's limits.
constexpr size_t kMostDims = 4;
constexpr size_t kLongestName = 63;

constexpr uint64_t kLeastAlignment = 8;
constexpr uint64_t kMostAlignment = uint64_t{1} << 21;
constexpr size_t kRun = size_t{8} << 20;
/// The room for the tensors' records when they are not known, enough for some 1,000.
constexpr uint64_t kGuessedRoom = uint64_t{64} << 10;
/// Less data than this is moved to where the header ends, so that a small file needs no padding key.
constexpr uint64_t kCheapToMove = uint64_t{16} << 20;
constexpr uint64_t kBlock = 4096;

void append_record(std::string& out, const std::string& name, const Description& item, uint64_t offset) {
  append_text(out, name);
  append_number(out, static_cast<uint32_t>(item.shape.size()));
  for (auto dim = item.shape.rbegin(); dim != item.shape.rend(); ++dim) append_number(out, *dim);
  append_number(out, find_tensor_type(item).value().id);
  append_number(out, offset);
}

/// The header is written last, because only then does a file know its place in a set.
class GgufWriter final : public SplitWriter {
 public:
  GgufWriter(Output& output, uint64_t alignment) : output_(output), alignment_(alignment) {}

  void check(const std::string& name, const Description& item, const Encoding& encoding) const override {
    if (const char* option = first_option(encoding)) fail(Code::Unsupported, "GGUF has no ", option, " option.");
    if (name.size() > kLongestName) {
      fail(Code::Unsupported, "its name has ", name.size(), " bytes, and ggml allows ", kLongestName, ".");
    }
    if (name.find('\0') != name.npos) fail(Code::Unsupported, "ggml allows no NUL in a name.");
    if (item.layout != layout::kDense && item.layout != layout::kQuantized) {
      fail(Code::Unsupported, "GGUF holds only dense and quantized tensors, not ", quote(item.layout), ".");
    }
    const std::optional<TensorType> type = find_tensor_type(item);
    if (!type) fail(Code::Unsupported, "GGUF has no dtype for ", quote(item.dtype), ".");
    if (item.shape.size() > kMostDims) {
      fail(Code::Unsupported, "it has ", item.shape.size(), " dims, and ggml allows ", kMostDims, ".");
    }
    type->byte_length(item.shape);
    if (!item.attributes.children.empty()) fail(Code::Unsupported, "GGUF cannot hold a tensor's attributes.");
  }

  std::vector<size_t> begin(const Contents& contents, std::span<const Planned> plan) override {
    Value metadata = contents.metadata;
    for (const std::string_view key : {kSplitNumberKey, kSplitCountKey, kSplitTensorsKey, kPaddingKey}) {
      if (metadata.find(key)) fail(Code::InvalidArgument, "the metadata key ", quote(key), " is reserved.");
    }
    if (alignment_ != kDefaultAlignment || metadata.find(kAlignmentKey)) {
      metadata.set(kAlignmentKey, typed_uint(alignment_, DType::UInt32));
    }
    append_metadata(pairs_, metadata);
    pair_count_ = metadata.children.size() / 2;
    if (contents.shard) set_split(contents.shard->position, contents.shard->count, 0);

    std::string records;
    for (const Planned& item : plan) append_record(records, item.name, item.description(), 0);
    room_ = header(records, plan.size(), 0).size();
    room_ = plan.empty() ? round_up(room_ + kGuessedRoom, std::max(alignment_, kBlock)) : round_up(room_, alignment_);
    output_.pad_to(room_);
    return {};
  }

  void add(const std::string& name, const Item& item, const Encoding&, Task& task) override {
    if (item.layout == layout::kQuantized) check_quantized(item);
    append_record(records_, name, item, data_size());
    ++count_;
    for_each_run(item.parts.at(0).tensor, kRun, [&](std::span<const std::byte> run) {
      output_.write(run);
      task.advance(run.size());
    });
    output_.pad_to(round_up(output_.size(), alignment_));
  }

  void add_alias(const std::string&, const std::string&) override { fail(Code::Unsupported, "GGUF has no aliases."); }

  void set_split(size_t position, size_t count, size_t tensor_count) override {
    if (count > UINT16_MAX) fail(Code::TooLarge, "GGUF allows ", UINT16_MAX, " splits, and this needs ", count, ".");
    split_ = Value::of(Value::Kind::Dict);
    split_.append(std::string(kSplitNumberKey), typed_uint(position, DType::UInt16));
    split_.append(std::string(kSplitCountKey), typed_uint(count, DType::UInt16));
    split_.append(std::string(kSplitTensorsKey), typed_uint(tensor_count, DType::Int32));
  }

  void finish(Task& task) override {
    task.advance();
    std::string bytes = header(records_, count_, 0);
    if (round_up(bytes.size(), alignment_) != room_ && data_size() >= kCheapToMove) {
      const uint64_t least = header(records_, count_, 1).size();
      const uint64_t size = std::max(room_, round_up(least, std::max(alignment_, kBlock)));
      bytes = header(records_, count_, size - least + 1);
    }
    bytes.resize(round_up(bytes.size(), alignment_));
    output_.set_header(room_, bytes);
  }

 private:
  uint64_t data_size() const { return output_.size() - room_; }

  std::string header(const std::string& records, uint64_t count, uint64_t padding) const {
    if (count > kMaxTensors) fail(Code::TooLarge, "it has ", count, " tensors, and the limit is ", kMaxTensors, ".");
    Value own = split_;
    if (padding > 0) own.append(std::string(kPaddingKey), Value::from_text(std::string(padding, ' ')));
    std::string out(kMagic);
    append_number<uint32_t>(out, 3);
    append_number(out, count);
    append_number<uint64_t>(out, pair_count_ + own.children.size() / 2);
    out += pairs_;
    append_metadata(out, own);
    out += records;
    if (out.size() > kMaxHeaderSize) {
      fail(Code::TooLarge, "its header needs ", out.size(), " bytes, and the limit is ", kMaxHeaderSize, ".");
    }
    return out;
  }

  Output& output_;
  uint64_t alignment_;
  std::string pairs_;
  uint64_t pair_count_ = 0;
  Value split_ = Value::of(Value::Kind::Dict);
  std::string records_;
  uint64_t count_ = 0;
  uint64_t room_ = 0;
};

uint64_t alignment_in(const WriteOptions& options) {
  const Value* noted = options.metadata.find(kAlignmentKey);
  const uint64_t alignment = options.alignment.value_or(noted ? noted->as_uint().value_or(0) : kDefaultAlignment);
  if (std::has_single_bit(alignment) && alignment >= kLeastAlignment && alignment <= kMostAlignment) return alignment;
  if (!options.alignment) {
    fail(Code::InvalidArgument, "its metadata ", quote(kAlignmentKey),
         " must be a power of two from 8 to 2^21. The option alignment overrides it.");
  }
  fail(Code::InvalidArgument, "the alignment of GGUF must be a power of two from 8 to 2^21; got ", alignment, ".");
}

}  // namespace

std::unique_ptr<FormatWriter> create(Output& output, const WriteOptions& options) {
  const char* option = first_option(options.encoding);
  if (options.checksum.value_or(Algorithm::None) != Algorithm::None) option = "checksum";
  if (option) fail(Code::InvalidArgument, "GGUF has no ", option, " option.");
  if (!options.version.empty() && options.version != "3") {
    fail(Code::InvalidArgument, "the only version of GGUF that is written is 3; got ", quote(options.version), ".");
  }
  return std::make_unique<GgufWriter>(output, alignment_in(options));
}

}  // namespace tensorspan::gguf
