#include "core/formats/gguf/cursor.h"

namespace tensorspan::gguf {
namespace {

constexpr uint64_t kLeastRead = 512;
/// Stays in the processor's cache.
constexpr uint64_t kMostRead = uint64_t{64} << 10;

}  // namespace

void Cursor::seek(uint64_t position) {
  if (position >= start_ && position - start_ <= buffer_.size()) {
    at_ = position - start_;
    return;
  }
  buffer_.clear();
  start_ = position;
  at_ = read_ahead_ = 0;
}

std::string Cursor::take(uint64_t size) {
  if (size <= kMostRead) return std::string(bytes(size));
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

void Cursor::fill(uint64_t size) {
  check_size(size);
  start_ = position();
  at_ = 0;
  read_ahead_ = std::clamp(4 * read_ahead_, kLeastRead, kMostRead);
  buffer_.resize(std::min(std::max(size, read_ahead_), limit_ - start_));
  file_.read(start_, std::as_writable_bytes(std::span(buffer_)), "its header");
}

}  // namespace tensorspan::gguf
