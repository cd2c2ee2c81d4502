#pragma once

#include <algorithm>

#include "core/file/file.h"

namespace tensorspan::pytorch::distributed {

/// A range of a data file, or what that decodes to, as a file of its own for another format's reader.
class Excerpt final : public File {
 public:
  Excerpt(FilePtr whole, uint64_t offset, uint64_t size)
      : File(whole->path(), size, Access::Serial), whole_(std::move(whole)), offset_(offset) {}
  /// The excerpt is `bytes`, which came from `whole`.
  Excerpt(const File& whole, std::string bytes)
      : File(whole.path(), bytes.size(), Access::Serial), bytes_(std::move(bytes)) {}

 private:
  size_t read_checked(uint64_t offset, std::span<std::byte> out) const override {
    if (whole_) {
      whole_->read(offset_ + offset, out, "its data");
    } else {
      std::ranges::copy(std::as_bytes(std::span(bytes_)).subspan(offset, out.size()), out.begin());
    }
    return out.size();
  }

  FilePtr whole_;
  uint64_t offset_ = 0;
  std::string bytes_;
};

}  // namespace tensorspan::pytorch::distributed
