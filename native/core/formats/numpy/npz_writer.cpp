#include <algorithm>

#include "core/checkpoint/nesting.h"
#include "core/checkpoint/rules.h"
#include "core/formats/numpy/array.h"
#include "core/formats/numpy/format.h"
#include "core/formats/numpy/npz.h"
#include "core/formats/numpy/sparse.h"
#include "core/item/text_array.h"
#include "core/value/json.h"
#include "core/zip/writer.h"

namespace tensorspan::numpy {
namespace {

void check_level(const Encoding& encoding) {
  if (!encoding.level || (*encoding.level >= 1 && *encoding.level <= 9)) return;
  fail(Code::InvalidArgument, "npz compresses with deflate, so compress must be from 1 to 9; got ", *encoding.level,
       ".");
}

bool is_lone_sparse(const Contents& contents, std::span<const Planned> plan) {
  const Value* nesting = contents.metadata.find(kNestingKey);
  return plan.size() == 1 && nesting != nullptr && plan[0].description().is_sparse() &&
         nesting->text == to_nesting_json(Value::from_item(0), {&plan[0].name, 1});
}

class NpzWriter final : public FormatWriter {
 public:
  NpzWriter(Output& output, int version) : zip_(output), version_(version) {}

  void check(const std::string& name, const Description& item, const Encoding& encoding) const override {
    constexpr size_t kLongest = zip::kMaxTextSize - kMemberSuffix.size();
    if (name == kMetadataName) fail(Code::Unsupported, "npz keeps that name for its metadata.");
    if (name.size() > kLongest) fail(Code::Unsupported, "a name in npz may have ", kLongest, " bytes.");
    if (name.find('\0') != name.npos) fail(Code::Unsupported, "NumPy would cut that name short at its NUL.");
    check_level(encoding);
    if (!item.is_sparse() || name != kSparseName || !may_be_sparse_) return check_array(kNpz.name, item, encoding);
    check_encoding(kNpz.name, encoding);
    check_sparse_for_scipy(item);
  }

  std::vector<size_t> begin(const Contents& contents, std::span<const Planned> plan) override {
    if (contents.metadata.find(kListsKey)) {
      fail(Code::InvalidArgument, "the metadata key ", quote(kListsKey), " is reserved.");
    }
    metadata_ = contents.metadata;
    may_be_sparse_ = is_lone_sparse(contents, plan);
    if (may_be_sparse_) metadata_.take(kNestingKey);
    // A key or a position can give a sparse tensor the name that a lone one has.
    const auto namesake = std::ranges::find(plan, kSparseName, &Planned::name);
    if (namesake != plan.end()) check(namesake->name, namesake->description(), {});
    // Metadata that is too large is refused before any data is written.
    metadata_json();
    return {};
  }

  void add(const std::string& name, const Item& item, const Encoding& encoding, Task& task) override {
    if (item.attributes.find(text_array::kAsList)) lists_.children.push_back(Value::from_text(name));
    if (!item.is_sparse()) return add_member(name, item, encoding, task);
    // Progress counts the item's bytes, which are not those of its members.
    Task writing;
    writing.parent = &task;
    for (const auto& [member, array] : sparse_members(item)) add_member(member, array, encoding, writing);
    for (const Item::Part& part : item.parts) task.advance(part.tensor.byte_length());
  }

  void add_alias(const std::string&, const std::string&) override { fail(Code::Unsupported, "npz has no tied names."); }

  void finish(Task& task) override {
    task.advance();
    if (!lists_.children.empty()) metadata_.append(std::string(kListsKey), Value::from_text(to_json(lists_)));
    if (metadata_.children.empty()) return zip_.finish();
    const std::string json = metadata_json();
    if (kCommentPrefix.size() + json.size() <= zip::kMaxTextSize)
      return zip_.finish(std::string(kCommentPrefix) + json);
    const std::string header = make_header(descr_of(DType::UInt8), {std::ssize(json)}, version_);
    zip_.add(std::string(kMetadataName).append(kMemberSuffix), header + json);
    zip_.finish();
  }

 private:
  void add_member(const std::string& name, const Item& array, const Encoding& encoding, Task& task) {
    const StoredForm form = stored_form_of(array, version_);
    const zip::MemberOptions options{encoding.level ? 1 : kAlignment, encoding.level};
    zip_.add(name + std::string(kMemberSuffix), form.header.size() + form.data_size, options, [&](const Sink& sink) {
      sink(std::as_bytes(std::span(form.header)));
      write_elements(array, task, sink);
    });
  }

  std::string metadata_json() const {
    std::string json = to_json(metadata_);
    if (json.size() > kMaxMetadataSize) {
      fail(Code::TooLarge, "the metadata and nesting of npz may take ", kMaxMetadataSize, " bytes, and these need ",
           json.size(), ".");
    }
    return json;
  }

  zip::Writer zip_;
  int version_;
  /// Only `begin` learns whether the saved value is one sparse tensor by itself.
  bool may_be_sparse_ = true;
  Value metadata_;
  /// The names of the text arrays that were lists.
  Value lists_ = Value::of(Value::Kind::List);
};

}  // namespace

std::unique_ptr<FormatWriter> create_npz(Output& output, const WriteOptions& options) {
  check_level(options.encoding);
  if (options.checksum.value_or(Algorithm::Crc32) != Algorithm::Crc32) {
    fail(Code::InvalidArgument, "the checksum of npz is always \"crc32\"; got ", quote(name_of(*options.checksum)),
         ".");
  }
  return std::make_unique<NpzWriter>(output, check_options(kNpz.name, options));
}

}  // namespace tensorspan::numpy
