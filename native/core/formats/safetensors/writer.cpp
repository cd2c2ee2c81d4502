#include <algorithm>
#include <charconv>
#include <cstring>
#include <unordered_set>

#include "core/base/round.h"
#include "core/formats/safetensors/safetensors.h"
#include "core/formats/safetensors/ties.h"
#include "core/value/json.h"

namespace tensorspan::safetensors {
namespace {

constexpr size_t kRun = size_t{8} << 20;
/// The widest element.
constexpr uint64_t kAlignment = 8;
/// The header's room when the tensors are not known, enough for some 600. Outgrowing it moves the data.
constexpr uint64_t kGuessedRoom = uint64_t{64} << 10;
/// Less data than this is moved, so that a small file is not mostly padding.
constexpr uint64_t kCheapToMove = uint64_t{1} << 20;
constexpr uint64_t kBlock = 4096;
constexpr uint64_t kMostHeldBack = uint64_t{16} << 20;

void append_number(std::string& out, uint64_t number) {
  char digits[20];
  out.append(digits, std::to_chars(digits, std::end(digits), number).ptr);
}

/// The header lists the tensors in the order they were saved, while their data goes widest first. With no gaps allowed,
/// that is the only way to keep each aligned.
class SafetensorsWriter final : public FormatWriter {
 public:
  explicit SafetensorsWriter(Output& output) : output_(output) {}

  void check(const std::string& name, const Description& item, const Encoding& encoding) const override {
    if (name == kMetadataKey) fail(Code::Unsupported, "safetensors keeps that name for its metadata.");
    if (!is_utf8(name)) fail(Code::Unsupported, "safetensors needs a name in UTF-8.");
    if (const char* option = first_option(encoding)) fail(Code::Unsupported, "safetensors has no ", option, " option.");
    if (item.layout != layout::kDense) {
      fail(Code::Unsupported, "safetensors holds only dense tensors, not ", quote(item.layout), ".");
    }
    const Type* type = find_type(&Type::name, item.dtype);
    if (!type) fail(Code::Unsupported, "safetensors has no dtype for ", quote(item.dtype), ".");
    if (type->bits < 8 && element_count(item.shape, type->stored_as) * type->bits % 8 != 0) {
      fail(Code::Unsupported, "safetensors needs whole bytes, which ", item.dtype, to_string(item.shape), " is not.");
    }
    if (!item.attributes.children.empty()) fail(Code::Unsupported, "safetensors cannot hold a tensor's attributes.");
  }

  std::vector<size_t> begin(const Contents& contents, std::span<const Planned> plan) override {
    metadata_ = contents.metadata;
    for (const Value& text : metadata_.children) {
      if (!text.is(Value::Kind::Text) || !is_utf8(text.text)) {
        fail(Code::Unsupported, "safetensors holds only UTF-8 text as metadata, not ", quote(text.text), ".");
      }
    }
    if (metadata_.find(kTiesKey)) fail(Code::InvalidArgument, "The metadata key ", quote(kTiesKey), " is reserved.");
    has_plan_ = !plan.empty();
    if (has_plan_) return follow(plan);
    room_ = kGuessedRoom;
    output_.pad_to(room_);
    return {};
  }

  void add(const std::string& name, const Item& item, const Encoding&, Task& task) override {
    const Tensor& data = item.parts.at(0).tensor;
    if (has_plan_) {
      const Record& planned = records_[order_.at(added_++)];
      if (planned.name != name || planned.type->name != item.dtype || planned.shape != item.shape) {
        fail(Code::Shape, "it was announced as ", quote(planned.name), " of shape ", to_string(planned.shape), ".");
      }
    } else {
      records_.push_back({name, find_type(&Type::name, item.dtype), item.shape, data_size(), data.byte_length()});
      if (data.byte_length() % kAlignment != 0 && held_bytes_ + data.byte_length() <= kMostHeldBack) {
        return hold_back(data, task);
      }
    }
    for_each_run(data, kRun, [&](std::span<const std::byte> run) {
      output_.write(run);
      task.advance(run.size());
    });
  }

  void add_alias(const std::string& name, const std::string& original) override {
    if (!has_plan_) ties_.push_back({name, original, records_.size() + ties_.size()});
  }

  void finish(Task& task) override {
    task.advance();
    if (has_plan_) return;
    std::ranges::stable_sort(held_, std::greater{}, [&](const Held& held) { return records_[held.record].type; });
    for (const Held& held : held_) {
      records_[held.record].begin = data_size();
      output_.write(held.bytes);
    }
    output_.set_header(room_, data_size() < kCheapToMove ? header(0, kAlignment) : header(room_, kBlock));
  }

 private:
  struct Record {
    std::string name;
    const Type* type;
    Dims shape;
    uint64_t begin;
    uint64_t size;
  };
  struct Held {
    size_t record;
    std::string bytes;
  };

  uint64_t data_size() const { return output_.size() - room_; }

  /// Writes the header at once, and returns the reference writer's order.
  std::vector<size_t> follow(std::span<const Planned> plan) {
    std::vector<size_t> planned_at;
    records_.reserve(plan.size());
    for (size_t at = 0; at < plan.size(); ++at) {
      const Planned& item = plan[at];
      if (item.alias_of) {
        ties_.push_back({item.name, plan[*item.alias_of].name, at});
        continue;
      }
      Description tensor = item.description();
      const Type* type = find_type(&Type::name, tensor.dtype);
      if (!type) fail(Code::Unsupported, "safetensors has no dtype for ", quote(tensor.dtype), ".");
      const uint64_t size = static_cast<uint64_t>(element_count(tensor.shape, type->stored_as)) * type->bits / 8;
      order_.push_back(records_.size());
      planned_at.push_back(at);
      records_.push_back({item.name, type, std::move(tensor.shape), 0, size});
    }
    std::ranges::stable_sort(order_, [&](size_t left, size_t right) {
      return std::tie(records_[right].type, records_[left].name) < std::tie(records_[left].type, records_[right].name);
    });
    std::vector<size_t> order;
    uint64_t offset = 0;
    for (const size_t at : order_) {
      records_[at].begin = std::exchange(offset, offset + records_[at].size);
      order.push_back(planned_at[at]);
    }
    for (const Tie& tie : ties_) order.push_back(tie.position);
    output_.write(header(0, kAlignment));
    return order;
  }

  /// A tensor of an odd size would put those after it out of alignment, so it waits for the end.
  void hold_back(const Tensor& data, Task& task) {
    std::string& bytes = held_.emplace_back(Held{records_.size() - 1, {}}).bytes;
    bytes.reserve(data.byte_length());
    for_each_run(data, kRun, [&](auto run) { bytes.append(reinterpret_cast<const char*>(run.data()), run.size()); });
    held_bytes_ += bytes.size();
    task.advance(bytes.size());
  }

  void add_ties_to_metadata() {
    // Filled on the first question, which most files never ask.
    std::unordered_set<std::string_view> names;
    record_ties(metadata_, ties_, records_.size(), [&](std::string_view name) {
      if (names.empty()) {
        for (const Record& record : records_) names.insert(record.name);
      }
      return names.contains(name);
    });
  }

  /// With its length, and padded with spaces to at least `least` bytes and a multiple of `unit`. Call it once.
  std::string header(uint64_t least, uint64_t unit) {
    add_ties_to_metadata();
    std::string out(kLengthSize, '\0');
    out += '{';
    if (!metadata_.children.empty()) {
      append_json_text(out, kMetadataKey);
      out += ':' + to_json(metadata_);
    }
    for (const Record& record : records_) {
      if (out.back() != '{') out += ',';
      append_json_text(out, record.name);
      out.append(R"(:{"dtype":")").append(record.type->code).append(R"(","shape":[)");
      for (const int64_t dim : record.shape) {
        if (out.back() != '[') out += ',';
        append_number(out, static_cast<uint64_t>(dim));
      }
      out += R"(],"data_offsets":[)";
      append_number(out, record.begin);
      out += ',';
      append_number(out, record.begin + record.size);
      out += "]}";
    }
    out += '}';
    if (out.size() - kLengthSize > kMaxHeaderSize) {
      fail(Code::TooLarge, "A safetensors header may have ", kMaxHeaderSize, " bytes, and this one needs ",
           out.size() - kLengthSize, ".");
    }
    out.resize(std::clamp(round_up(out.size(), unit), least, kLengthSize + kMaxHeaderSize), ' ');
    const uint64_t length = out.size() - kLengthSize;
    std::memcpy(out.data(), &length, sizeof length);
    return out;
  }

  Output& output_;
  Value metadata_;
  std::vector<Record> records_;
  std::vector<Tie> ties_;
  bool has_plan_ = false;
  /// With a plan: positions in `records_`, in the order of their data, and how many have come.
  std::vector<size_t> order_;
  size_t added_ = 0;
  /// Without one.
  uint64_t room_ = 0;
  std::vector<Held> held_;
  uint64_t held_bytes_ = 0;
};

}  // namespace

std::unique_ptr<FormatWriter> create(Output& output, const WriteOptions& options) {
  const char* option = first_option(options.encoding);
  if (options.checksum.value_or(Algorithm::None) != Algorithm::None) option = "checksum";
  if (options.alignment) option = "alignment";
  if (!options.version.empty()) option = "version";
  if (option) fail(Code::InvalidArgument, "safetensors has no ", option, " option.");
  return std::make_unique<SafetensorsWriter>(output);
}

}  // namespace tensorspan::safetensors
