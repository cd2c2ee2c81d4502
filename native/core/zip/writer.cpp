#include "core/zip/writer.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/round.h"
#include "core/codec/checksum.h"
#include "core/codec/deflate.h"
#include "core/zip/records.h"

namespace tensorspan::zip {
namespace {

/// The field that PyTorch pads with.
constexpr uint16_t kPaddingField = 0x4246;
constexpr uint16_t kZip64Version = 45;
/// Small enough to stay in the processor's cache between its checksum and its write.
constexpr size_t kRun = size_t{512} << 10;

template <typename Record>
std::string bytes_of(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

template <typename Narrow>
Narrow saturated(uint64_t number) {
  return static_cast<Narrow>(std::min<uint64_t>(number, static_cast<Narrow>(-1)));
}

std::string extra_field(uint16_t id, const std::string& content) {
  return bytes_of(ExtraField{id, static_cast<uint16_t>(content.size())}) + content;
}

/// One member's two headers. The local one has the same length before and after the data is known.
struct Headers {
  std::string_view name;
  uint64_t offset;
  uint64_t size;
  const MemberOptions& options;
  uint64_t stored_size = 0;
  uint32_t crc = 0;

  /// Deflate makes data that it cannot compress a little larger.
  bool is_large() const { return size + (options.level ? size / 256 + 64 : 0) >= kFull32; }
  std::string wide_sizes() const { return is_large() ? bytes_of(size) + bytes_of(stored_size) : ""; }

  Facts facts(size_t extra_size) const {
    Facts facts{.flags = kUtf8Flag,
                .method = options.level ? kDeflated : kStored,
                .crc = crc,
                .stored_size = is_large() ? kFull32 : static_cast<uint32_t>(stored_size),
                .size = is_large() ? kFull32 : static_cast<uint32_t>(size),
                .name_size = static_cast<uint16_t>(name.size()),
                .extra_size = static_cast<uint16_t>(extra_size)};
    if (is_large() || offset >= kFull32) facts.needed_version = kZip64Version;
    return facts;
  }

  std::string local() const {
    std::string extra = is_large() ? extra_field(kZip64Field, wide_sizes()) : "";
    if (const uint64_t end = offset + sizeof(LocalHeader) + name.size() + extra.size(); end % options.alignment != 0) {
      const uint64_t start = end + sizeof(ExtraField);
      extra += extra_field(kPaddingField, std::string(round_up(start, options.alignment) - start, 'Z'));
    }
    return bytes_of(LocalHeader{.facts = facts(extra.size())}).append(name).append(extra);
  }

  std::string central() const {
    const std::string wide = wide_sizes() + (offset >= kFull32 ? bytes_of(offset) : "");
    const std::string extra = wide.empty() ? "" : extra_field(kZip64Field, wide);
    const CentralHeader header{.facts = facts(extra.size()), .header_offset = saturated<uint32_t>(offset)};
    return bytes_of(header).append(name).append(extra);
  }
};

void check_length(std::string_view text, const char* what) {
  if (text.size() <= kMaxTextSize) return;
  fail(Code::TooLarge, "a zip ", what, " may have ", kMaxTextSize, " bytes, and this one has ", text.size(), ".");
}

}  // namespace

void Writer::add(std::string_view name, uint64_t size, const MemberOptions& options,
                 const std::function<void(const Sink&)>& produce) {
  check_length(name, "member's name");
  Headers headers{name, output_.size(), size, options};
  output_.write(headers.local());
  const uint64_t start = output_.size();

  Hasher hasher(Algorithm::Crc32);
  uint64_t produced = 0;
  const auto feed = [&](const Sink& sink) {
    produce([&](std::span<const std::byte> bytes) {
      for (size_t at = 0; at < bytes.size(); at += kRun) {
        const auto run = bytes.subspan(at, std::min(kRun, bytes.size() - at));
        hasher.update(run);
        sink(run);
      }
      produced += bytes.size();
    });
  };
  const Sink write = [&](std::span<const std::byte> bytes) { output_.write(bytes); };
  options.level ? flate::compress_stream(*options.level, feed, write) : feed(write);
  if (produced != size) fail(Code::Shape, "it was announced with ", size, " bytes, but has ", produced, ".");

  headers.stored_size = output_.size() - start;
  headers.crc = static_cast<uint32_t>(hasher.finish().as_integer());
  const std::string local = headers.local();
  output_.overwrite(headers.offset, std::as_bytes(std::span(local)));
  directory_ += headers.central();
  ++count_;
}

void Writer::add(std::string_view name, std::string_view bytes, const MemberOptions& options) {
  add(name, bytes.size(), options, [&](const Sink& sink) { sink(std::as_bytes(std::span(bytes))); });
}

void Writer::finish(std::string_view comment) {
  check_length(comment, "comment");
  const uint64_t offset = output_.size();
  const uint64_t size = directory_.size();
  output_.write(directory_);
  if (count_ >= kFull16 || offset >= kFull32 || size >= kFull32) {
    const End64 end{.count_on_disk = count_, .count = count_, .directory_size = size, .directory_offset = offset};
    output_.write(bytes_of(end) + bytes_of(Locator{.offset = offset + size}));
  }
  const End end{.count_on_disk = saturated<uint16_t>(count_),
                .count = saturated<uint16_t>(count_),
                .directory_size = saturated<uint32_t>(size),
                .directory_offset = saturated<uint32_t>(offset),
                .comment_size = static_cast<uint16_t>(comment.size())};
  output_.write(bytes_of(end).append(comment));
}

}  // namespace tensorspan::zip
