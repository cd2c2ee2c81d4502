#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "core/base/process_local.h"
#include "core/file/local_file.h"

namespace tensorspan {

/// One copy-on-write mapping of a whole file, shared by ranges that do not overlap. A mapping for each tensor would run
/// into the kernel's limit of some 65,000. Thread-safe.
class Mapping {
 public:
  /// Null when the process has too many already, or the file cannot be mapped.
  static std::shared_ptr<Mapping> create(const LocalFile& file);
  Mapping(const Mapping&) = delete;
  ~Mapping();

  std::byte* base() const { return base_; }
  /// False when some of the range has been taken, and may have been written.
  bool take(uint64_t offset, uint64_t size);
  void give_back(uint64_t offset, uint64_t size, bool may_have_changed);

 private:
  Mapping(std::byte* base, size_t size) : base_(base), size_(size) {}

  std::byte* base_;
  size_t size_;
  std::mutex mutex_;
  /// Start to end. A range that is taken right after another joins its run.
  std::map<uint64_t, uint64_t> taken_;
  ForkDetector fork_detector_;
};

/// A range of a file, seen through a mapping.
class MappedRange final : public Storage {
 public:
  MappedRange(std::shared_ptr<Mapping> mapping, LocalFilePtr file, uint64_t offset, uint64_t size)
      : Storage(mapping->base() + offset, size),
        mapping_(std::move(mapping)),
        file_(std::move(file)),
        offset_(offset) {}
  ~MappedRange() override { mapping_->give_back(offset_, size(), may_have_changed_); }

  void expose() override { may_have_changed_ = true; }
  const Storage* as_unchanged_file() const override { return file_ && !may_have_changed_ ? this : nullptr; }

  const LocalFilePtr& file() const { return file_; }
  uint64_t offset() const { return offset_; }

 private:
  std::shared_ptr<Mapping> mapping_;
  LocalFilePtr file_;
  uint64_t offset_;
  std::atomic<bool> may_have_changed_{false};
};

}  // namespace tensorspan
