#include "core/formats/mega/bytes.h"

#include <algorithm>

#include "core/formats/mega/spec.h"

namespace tensorspan::mega {
namespace {

constexpr uint64_t kBlock = uint64_t{64} << 10;

}  // namespace

Cursor::Cursor(const File& file, uint64_t start, uint64_t end, std::string_view what)
    : file_(file), end_(end), stop_(std::min(end, start + kMaxHeaderSize)), what_(what), buffer_start_(start) {}

void Cursor::check_count(uint64_t count, uint64_t least_size, std::string_view things) const {
  if (count > (end_ - position()) / least_size) {
    file_.refuse(what_, " needs room for ", count, " ", things, " at byte ", position(), ", but only ",
                 end_ - position(), " bytes follow. The file is damaged or cut off.");
  }
  if (count > (stop_ - position()) / least_size) {
    file_.refuse(what_, " has ", count, " ", things, " at byte ", position(), ", which passes the limit of ",
                 kMaxHeaderSize, " bytes.");
  }
}

void Cursor::refill(uint64_t size) {
  check_count(size, 1, "bytes");
  buffer_start_ = position();
  used_ = 0;
  buffer_.resize(std::min(std::max(size, kBlock), stop_ - buffer_start_));
  file_.read(buffer_start_, std::as_writable_bytes(std::span(buffer_)), what_);
}

}  // namespace tensorspan::mega
