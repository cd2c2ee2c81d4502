#pragma once

#include <algorithm>
#include <mutex>

#include "core/file/distant_file.h"

namespace tensorspan::fuzz {

/// Serves local files as a server would, so that inputs also reach the code that only distant files take.
class LocalSupplier final : public Supplier {
 public:
  Opened add(FilePtr file) {
    const std::lock_guard lock(mutex_);
    files_.push_back(file);
    return {files_.size() - 1, file->path(), file->size(), file->read(0, std::min<uint64_t>(file->size(), 16), "it")};
  }

  Opened open_beside(uint64_t file, const std::string& name) override { return add(at(file)->open_beside(name)); }

  std::unique_ptr<Transfer> request(uint64_t file, uint64_t offset, std::span<std::byte> out) override {
    struct Done final : Transfer {
      void wait() override {}
    };
    at(file)->read(offset, out, "a range");
    return std::make_unique<Done>();
  }

 private:
  FilePtr at(uint64_t file) {
    const std::lock_guard lock(mutex_);
    return files_.at(file);
  }

  std::mutex mutex_;
  std::vector<FilePtr> files_;
};

inline FilePtr open_as_distant(const std::string& path) {
  const auto supplier = std::make_shared<LocalSupplier>();
  return make_distant_file(supplier, supplier->add(File::open(path)));
}

}  // namespace tensorspan::fuzz
