#pragma once

#include "core/file/file.h"
#include "core/os/descriptor.h"
#include "core/os/file_status.h"

namespace tensorspan {

class Mapping;

/// A regular file of this machine. It stays the same file when its path is replaced.
class LocalFile final : public File {
 public:
  /// `name` stands for the path in messages. Unless it `is_path`, the file has no folder.
  static std::shared_ptr<LocalFile> adopt(Descriptor descriptor, std::string name, bool is_path = false);
  ~LocalFile() override;

  int fd() const { return descriptor_.get(); }
  const os::FileStatus& opened_status() const { return opened_; }
  /// A random number that names the file to peers.
  uint64_t id() const { return id_; }

  FilePtr open_beside(const std::string& name) const override;
  bool has_been_replaced() const override;
  void check_unchanged() const override;
  /// Throws `Code::Format` if the file is shorter than it was, when touching a mapping of it could raise SIGBUS.
  void check_unshrunk() const;
  StoragePtr map(uint64_t offset, uint64_t size, bool for_peers) override;

 private:
  LocalFile(Descriptor descriptor, std::string name, bool is_path, const os::FileStatus& opened);

  size_t read_checked(uint64_t offset, std::span<std::byte> out) const override;
  bool has_only_new_change_time(const os::FileStatus& now) const;

  Descriptor descriptor_;
  bool has_path_;
  os::FileStatus opened_;
  uint64_t id_;
  std::vector<std::weak_ptr<Mapping>> mappings_;
};

using LocalFilePtr = std::shared_ptr<LocalFile>;

}  // namespace tensorspan
