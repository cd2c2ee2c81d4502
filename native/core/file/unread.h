#pragma once

#include "core/file/file.h"
#include "core/tensor/tensor.h"

namespace tensorspan {

/// A range of a file that is in no memory, and has no address. It lets a pass over a tensor of any size take views of
/// it and `fetch` each in turn. Unlike a mapping, it fails with an error when the file changes. It never reaches users.
class UnreadRange final : public Storage {
 public:
  UnreadRange(FilePtr file, uint64_t offset, uint64_t size)
      : Storage(nullptr, size), file_(std::move(file)), offset_(offset) {}

  const File& file() const { return *file_; }
  uint64_t offset() const { return offset_; }

 private:
  FilePtr file_;
  uint64_t offset_;
};

bool is_unread(const Tensor& tensor);

/// The elements of a view of an `UnreadRange`, in private memory. Its strides are not negative, and those of the result
/// are in the same order. Any other tensor is returned as it is. Throws as `File::read` does.
Tensor fetch(const Tensor& view);

/// The same for `count` elements of a contiguous tensor, from the one at `first` in row-major order.
Tensor fetch_run(const Tensor& tensor, int64_t first, int64_t count);

}  // namespace tensorspan
