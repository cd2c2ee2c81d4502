#pragma once

#include "core/zip/archive.h"

namespace tensorspan::pytorch {

/// A stored member of an archive as a file, so that the directory of an archive inside it can be read. No part may
/// name such a file: parts name the outer one.
class InnerFile final : public File {
 public:
  InnerFile(FilePtr outer, const zip::Member& member)
      : File(outer->path() + ", in its member " + quote(member.name), member.size,
             outer->is_local() ? Access::Serial : outer->access()),
        outer_(std::move(outer)),
        start_(member.offset) {}

 private:
  size_t read_checked(uint64_t offset, std::span<std::byte> out) const override {
    outer_->read(start_ + offset, out, "a zip member");
    return out.size();
  }

  ExpectedReads expect(std::span<const FileRange> ranges) const override {
    std::vector<FileRange> moved;
    for (const FileRange& range : ranges) moved.push_back({outer_.get(), start_ + range.offset, range.size});
    return expect_reads(moved);
  }

  FilePtr outer_;
  uint64_t start_;
};

}  // namespace tensorspan::pytorch
