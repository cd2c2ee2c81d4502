#include "core/formats/numpy/array.h"
#include "core/formats/numpy/format.h"
#include "core/formats/numpy/npz.h"
#include "core/value/json.h"
#include "core/zip/writer.h"

namespace tensorspan::numpy {
namespace {

void check_level(const Encoding& encoding) {
  if (!encoding.level || (*encoding.level >= 1 && *encoding.level <= 9)) return;
  fail(Code::InvalidArgument, "npz compresses with deflate, so compress must be from 1 to 9; got ", *encoding.level,
       ".");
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
    check_array(kNpz.name, item, encoding);
  }

  std::vector<size_t> begin(const Contents& contents, std::span<const Planned>) override {
    if (!contents.metadata.children.empty()) metadata_ = to_json(contents.metadata);
    if (metadata_.size() > kMaxMetadataSize) {
      fail(Code::TooLarge, "the metadata and nesting of npz may take ", kMaxMetadataSize, " bytes, and these need ",
           metadata_.size(), ".");
    }
    return {};
  }

  void add(const std::string& name, const Item& item, const Encoding& encoding, Task& task) override {
    const Tensor& data = item.parts.at(0).tensor;
    const std::string header = make_header(data.dtype(), data.shape(), version_);
    const zip::MemberOptions options{encoding.level ? 1 : kAlignment, encoding.level};
    zip_.add(name + std::string(kMemberSuffix), header.size() + data.byte_length(), options, [&](const Sink& sink) {
      sink(std::as_bytes(std::span(header)));
      write_elements(data, task, sink);
    });
  }

  void add_alias(const std::string&, const std::string&) override { fail(Code::Unsupported, "npz has no tied names."); }

  void finish(Task& task) override {
    task.advance();
    if (metadata_.empty()) return zip_.finish();
    if (kCommentPrefix.size() + metadata_.size() <= zip::kMaxTextSize) {
      return zip_.finish(std::string(kCommentPrefix) + metadata_);
    }
    const std::string header = make_header(DType::UInt8, {static_cast<int64_t>(metadata_.size())}, version_);
    zip_.add(std::string(kMetadataName).append(kMemberSuffix), header + metadata_);
    zip_.finish();
  }

 private:
  zip::Writer zip_;
  int version_;
  /// JSON, or empty for none.
  std::string metadata_;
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
