#pragma once

#include "core/checkpoint/read/read.h"
#include "core/file/window.h"

namespace tensorspan {

/// Checks a part that has no pieces where it lies in the file, and makes no tensor. Throws a message fragment.
void verify_raw(const StoredPart& part, Window& window, Task& task);

/// Checks a range of a file in bounded memory. `counts` says whether its bytes advance `task`. Throws a message
/// fragment.
void verify_stored(const Checksum& stored, const File& file, uint64_t offset, uint64_t size, Window& window, Task& task,
                   bool counts = false);

/// Throws `Code::Checksum`, with a message fragment, unless the two checksums are equal.
void compare_checksums(const Checksum& stored, const Checksum& found);

/// Turns one stored part into a tensor: its steps, which may run in parallel, are followed by `finish`. It throws
/// message fragments. For a GPU, `upload_parts` takes the place of the steps.
class PartReader {
 public:
  /// Checks the part, and maps it or allocates it on a GPU where the options say so.
  PartReader(const StoredPart& part, const ReadOptions& options, Task& task);

  /// Whether the reader must be given `size()` bytes of memory before its steps.
  bool needs_memory() const { return !storage_; }
  FileRange stored_range() const { return {part_.file.get(), part_.offset, part_.stored_size}; }
  uint64_t size() const { return size_; }
  void set_memory(StoragePtr storage) { storage_ = std::move(storage); }

  /// Adds the ranges that the steps will read.
  void list_ranges(std::vector<FileRange>& ranges) const;
  size_t step_count() const;
  void run_step(size_t step, Window& window);
  /// Whether `finish` has a pass over the data to make.
  bool has_work_left() const { return options_.device == kHost && (checks_decoded_ || needs_swap()); }
  Tensor finish();

 private:
  friend class PartUploader;

  void find_pieces();
  /// Whether the check of the stored bytes and their decoding share a window.
  bool is_one_step() const;
  void verify_before_decoding(const Checksum& stored, uint64_t offset, uint64_t size, Window& window);
  void decode(const Piece& piece, std::span<std::byte> out, Window& window);
  void decompress(const Piece& piece, std::span<std::byte> out, Window& window);
  bool needs_swap() const { return part_.is_big_endian && info(part_.dtype).item_size > 1; }

  const StoredPart& part_;
  const ReadOptions& options_;
  Task& task_;
  Dims shape_;
  uint64_t size_ = 0;
  StoragePtr storage_;
  /// Whether the part is mapped or deferred, and so is not read here.
  bool stays_in_file_ = false;
  std::vector<Piece> pieces_;
  /// Where each piece starts in the decoded part.
  std::vector<uint64_t> starts_;
  bool has_checksum_step_ = false;
  bool checks_decoded_ = false;
};

}  // namespace tensorspan
