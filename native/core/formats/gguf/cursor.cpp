#include "core/formats/gguf/cursor.h"

#include <utility>

#include "core/base/round.h"
#include "core/file/supplier.h"

namespace tensorspan::gguf {
namespace {

constexpr uint64_t kLeastRead = 512;
/// Stays in the processor's cache.
constexpr uint64_t kMostRead = uint64_t{64} << 10;
/// A distant file is read up to the next multiple of this, so that a tokenizer takes few round trips.
constexpr uint64_t kDistantStep = 1'000'000;

}  // namespace

void Cursor::seek(uint64_t position) {
  if (position >= start_ && position - start_ <= buffer_.size()) {
    at_ = position - start_;
    return;
  }
  buffer_.clear();
  start_ = position;
  at_ = read_ahead_ = 0;
  has_skipped_ = true;
}

std::string Cursor::take(uint64_t size) {
  if (size <= kMostRead || file_.access() == File::Access::Distant) return std::string(bytes(size));
  check_size(size);
  std::string taken = file_.read(position(), size, "its header");
  seek(position() + size);
  return taken;
}

void Cursor::check_count(uint64_t count, uint64_t size, const char* things) const {
  const uint64_t left = file_.size() - position();
  if (count <= left / size) return;
  fail(Code::Format, "it claims ", count, " ", things, ", but the file has only ", left,
       " more bytes. It is damaged or cut off; try downloading it again.");
}

void Cursor::check_size(uint64_t size) const {
  if (size > file_.size() - position()) {
    fail(Code::Format, "it needs ", size, " bytes from byte ", position(), ", but the file has ", file_.size(),
         ". It may be cut off; try downloading it again.");
  }
  if (position() + size > limit_) fail(Code::Format, "the header is over the limit of ", limit_, " bytes.");
}

uint64_t Cursor::next_read_ahead(uint64_t size) {
  if (file_.access() != File::Access::Distant || has_skipped_)
    return read_ahead_ = std::clamp(4 * read_ahead_, kLeastRead, kMostRead);
  return round_up(start_ + size, start_ + size <= kStartSize ? kStartSize : kDistantStep) - start_;
}

void Cursor::fill(uint64_t size) {
  check_size(size);
  start_ = position();
  buffer_.erase(0, std::exchange(at_, 0));
  const size_t kept = buffer_.size();
  buffer_.resize(std::min(std::max(size, next_read_ahead(size)), limit_ - start_));
  file_.read(start_ + kept, std::as_writable_bytes(std::span(buffer_).subspan(kept)), "its header");
}

}  // namespace tensorspan::gguf
