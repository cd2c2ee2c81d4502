#include "core/file/stream_output.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/base/error.h"

namespace tensorspan {
namespace {

std::string_view as_characters(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

[[noreturn]] void refuse_departure() {
  fail(Code::InvalidArgument, "a tensor was written to while it was being saved.");
}

[[noreturn]] void refuse_going_back() { fail(Code::Unsupported, "a stream cannot go back as this format needs to."); }

}  // namespace

void StreamOutput::write(std::span<const std::byte> bytes) {
  on_write(bytes);
  size_ += bytes.size();
  tail_ += as_characters(bytes.last(std::min(bytes.size(), kReadableTail)));
  if (tail_.size() > kReadableTail) tail_.erase(0, tail_.size() - kReadableTail);
}

void StreamOutput::pad_to(uint64_t end) {
  static constexpr std::array<std::byte, 16384> kZeros{};
  while (size_ < end) write(std::span(kZeros).first(std::min<uint64_t>(end - size_, kZeros.size())));
}

void StreamOutput::overwrite(uint64_t offset, std::span<const std::byte> bytes) {
  correct({offset, bytes.size(), std::string(as_characters(bytes))});
}

void StreamOutput::set_header(uint64_t reserved, std::string_view header) {
  pad_to(reserved);
  correct({0, reserved, std::string(header)});
  corrected_ = UINT64_MAX;
}

void StreamOutput::correct(Correction correction) {
  const uint64_t end = correction.offset + correction.replaced;
  if (correction.offset < corrected_ || end > size_) refuse_going_back();
  corrected_ = end;
  if (const uint64_t start = size_ - tail_.size(); end >= start) {
    const uint64_t kept = std::max(correction.offset, start) - start;
    tail_.replace(kept, end - start - kept, correction.bytes);
  }
  size_ = size_ - correction.replaced + correction.bytes.size();
  on_correction(std::move(correction));
}

void StreamOutput::read(uint64_t offset, std::span<std::byte> out) {
  const uint64_t start = size_ - tail_.size();
  if (offset < start || offset > size_ || out.size() > size_ - offset) refuse_going_back();
  std::memcpy(out.data(), tail_.data() + (offset - start), out.size());
}

void ReplayOutput::on_write(std::span<const std::byte> bytes) {
  const std::vector<Correction>& corrections = rehearsal_.corrections();
  while (!bytes.empty()) {
    const uint64_t until_next = applied_ < corrections.size() ? corrections[applied_].offset - written_ : UINT64_MAX;
    if (until_next == 0) {
      const Correction& correction = corrections[applied_++];
      send(std::as_bytes(std::span(correction.bytes)));
      to_skip_ = correction.replaced;
      continue;
    }
    const size_t count = std::min<uint64_t>(bytes.size(), to_skip_ > 0 ? to_skip_ : until_next);
    if (to_skip_ > 0) {
      to_skip_ -= count;
    } else {
      send(bytes.first(count));
    }
    written_ += count;
    bytes = bytes.subspan(count);
  }
}

void ReplayOutput::on_correction(Correction correction) {
  if (confirmed_ == applied_ || correction != rehearsal_.corrections()[confirmed_++]) refuse_departure();
}

void ReplayOutput::send(std::span<const std::byte> bytes) {
  if (bytes.size() > rehearsal_.size() - sent_) refuse_departure();
  sent_ += bytes.size();
  sink_(bytes);
}

void ReplayOutput::finish() const {
  if (sent_ != rehearsal_.size() || confirmed_ != rehearsal_.corrections().size()) refuse_departure();
}

}  // namespace tensorspan
