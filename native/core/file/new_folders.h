#pragma once

#include <string>
#include <vector>

namespace tensorspan {

/// The folders that were made for a save. Unless they are kept, those that are still empty are removed again.
class NewFolders {
 public:
  NewFolders() = default;
  NewFolders(const NewFolders&) = delete;
  ~NewFolders();

  /// Makes `folder`, which ends with a slash, and any that are missing above it. Throws `Code::File`.
  void make(const std::string& folder);
  void keep(bool sync);

 private:
  std::vector<std::string> paths_;
};

}  // namespace tensorspan
