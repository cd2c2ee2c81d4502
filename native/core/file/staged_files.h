#pragma once

#include "core/base/task.h"
#include "core/file/new_folders.h"
#include "core/file/path.h"
#include "core/file/temporaries.h"

namespace tensorspan {

/// New files that wait under hidden names beside their targets, so that all the writing is done before any old file is
/// replaced. Without `commit`, they and the folders that were made for them are removed. Throws `Code::File`.
class StagedFiles {
 public:
  explicit StagedFiles(bool sync) : sync_(sync) {}
  ~StagedFiles();

  /// `folder` ends with a slash.
  void make_folder(const std::string& folder) { folders_.make(absolute_path(folder)); }
  /// Gives the path to write the file to that is to become `target`.
  std::string reserve(const std::string& target);
  void write(const std::string& target, std::string_view bytes);
  void copy(const std::string& source, const std::string& target, Task& task);

  void commit();

 private:
  struct Waiting {
    std::shared_ptr<Temporaries> temporaries;
    std::string path;
    std::string target;
  };

  bool sync_;
  /// The folders outlive the files in them.
  NewFolders folders_;
  std::vector<Waiting> files_;
};

}  // namespace tensorspan
