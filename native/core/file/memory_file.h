#pragma once

#include <algorithm>

#include "core/file/file.h"

namespace tensorspan {

/// A file of bytes that never change. They stay valid as long as `owner` lives, or without one as long as the file
/// does.
class MemoryFile final : public File {
 public:
  MemoryFile(std::string name, std::span<const std::byte> bytes, std::shared_ptr<const void> owner = nullptr)
      : File(std::move(name), bytes.size(), Access::Memory), bytes_(bytes), owner_(std::move(owner)) {}

 private:
  size_t read_checked(uint64_t offset, std::span<std::byte> out) const override {
    std::copy_n(bytes_.data() + offset, out.size(), out.data());
    return out.size();
  }

  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace tensorspan
